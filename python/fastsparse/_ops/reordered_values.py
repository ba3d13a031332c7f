"""Keeps values that stay the same from step to step in the order of the transpose.

On a CPU, fetching each value through the permutation can cost more than the product itself. Users
edit values in ways that no version counter sees, so what is kept serves only after a copy of its
source has been compared with the values, bit for bit. That is one sequential pass.
"""

import weakref
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from .by_contents import ByContents, same_bits, sketch

# Fewer values stay in the processor's cache, where the permutation costs less than the comparison.
_LEAST_ENTRIES = 1 << 15


@dataclass
class _Seen:
    """Values that have come once are only noted. The second time, they are copied."""

    source: Tensor | None = None
    reordered: Tensor | None = None


def _reorder(value: Tensor, order: Tensor) -> Tensor:
    return torch.ops.fastsparse.gather.default(value, 0, order.numel(), order)


class ReorderedValues:
    """For one permutation. Whatever is kept for some values dies with them."""

    def __init__(self, order: Tensor) -> None:
        self._order = order
        self._seen: ByContents[_Seen] = ByContents()
        self._latest: Callable[[], _Seen | None] = lambda: None

    def of(self, value: Tensor) -> Tensor | None:
        """`value[order]`, or None unless these values have come before and take no gradient."""
        if value.requires_grad or not value.is_cpu:
            return None
        # Most programs bring the same values at every step, and then need no search.
        latest = self._latest()
        if latest is not None and latest.source is not None and same_bits(value, latest.source):
            self._seen.hold(latest, value)
            return latest.reordered
        if value.numel() < _LEAST_ENTRIES or value.shape != self._order.shape:
            return None
        key = sketch(value)
        seen = self._seen.candidate(key)
        if seen is None or (seen.source is not None and not same_bits(value, seen.source)):
            seen = _Seen()
        elif seen.source is None:
            source = value.clone()
            reordered = _reorder(source, self._order)
            # A symmetric matrix needs only one copy.
            seen = _Seen(reordered if same_bits(source, reordered) else source, reordered)
        self._seen.keep(key, seen, value)
        self._latest = weakref.ref(seen)
        return seen.reordered
