"""The length of a pattern's longest row on a GPU, which the host learns without waiting.

A product that knows it has no long row launches no kernel to join their pieces, and has the same
bits.
"""

from __future__ import annotations

import torch
from torch import Tensor

from .._runtime.modes import is_capturing

UNKNOWN = -1
# Asking takes a few launches, and the answer saves one in each product.
_USES_THAT_REPAY = 8


def _measure(rowptr: Tensor) -> Tensor:
    return rowptr.diff(prepend=rowptr[:1]).amax()  # which is 0 without rows


class LongestRow:
    def __init__(self) -> None:
        self._length = UNKNOWN
        self._uses = 0
        self._under_way: tuple[Tensor, torch.cuda.Event] | None = None

    def for_product(self, rowptr: Tensor) -> int:
        """Counts a use."""
        if self._length == UNKNOWN and not is_capturing(rowptr):
            self._uses += 1
            if (under_way := self._under_way) is not None:
                length, arrived = under_way
                if arrived.query():
                    self._length, self._under_way = int(length), None
            elif self._uses > _USES_THAT_REPAY:
                length = _measure(rowptr).to("cpu", non_blocking=True)
                self._under_way = length, torch.cuda.current_stream(rowptr.device).record_event()
        return self._length

    def learn_now(self, rowptr: Tensor) -> None:
        self._length, self._under_way = int(_measure(rowptr)), None
