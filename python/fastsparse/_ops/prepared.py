"""The prepared form of a pattern on a CPU, built once products have come often enough to repay it.

The form is a tensor that no user sees, and an ordinary argument of its operator. It holds no
values, and a product has the same bits with it as without.
"""

from __future__ import annotations

import os

import torch
from torch import Tensor

# Preparing costs about this many products where it costs most: long rows, and few features.
_USES_THAT_REPAY = 16
_DTYPES = torch.float32, torch.float64
_IS_AUTOMATIC = os.environ.get("FASTSPARSE_PREPARE") != "0"


def spmm_prepared(*_operands: object) -> Tensor:
    raise NotImplementedError("no pattern can be prepared")


def can_prepare(rowptr: Tensor, col: Tensor, num_cols: int) -> bool:
    return False


def prepare(rowptr: Tensor, col: Tensor, num_cols: int) -> Tensor:
    raise NotImplementedError("no pattern can be prepared")


class Reuse:
    """Counts the products with one pattern, and keeps its form.

    `wish` is the user's: True to prepare at once, False never to, and None to go by the count.
    """

    def __init__(self) -> None:
        self.form: Tensor | None = None
        self._uses = 0

    def form_for(self, rowptr: Tensor, col: Tensor, x: Tensor, wish: bool | None) -> Tensor | None:
        """For a product with `x`, whose shape has been checked."""
        if self.form is None and wish is not False and x.dtype in _DTYPES:
            self._uses += 1
            if wish or (_IS_AUTOMATIC and self._uses > _USES_THAT_REPAY):
                num_cols = x.size(0 if x.dim() == 1 else -2)
                if x.is_cpu and can_prepare(rowptr, col, num_cols):
                    self.form = prepare(rowptr, col, num_cols)
        return None if wish is False else self.form
