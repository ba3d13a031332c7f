"""Sums and products of two sparse matrices, cell by cell. The result has the larger sizes."""

from __future__ import annotations

import torch
from torch import Tensor

from .._ops import calls
from ..storage import SparseStorage
from .arithmetic import left_aligned
from .build import from_coo
from .duplicates import differs_from_next


def _overlaid(left: SparseStorage, right: SparseStorage, value: Tensor | None) -> SparseStorage:
    """The entries of both. In a shared cell, those of `left` come first."""
    num_rows = max(left._sparse_sizes[0], right._sparse_sizes[0])
    num_cols = max(left._sparse_sizes[1], right._sparse_sizes[1])
    row, col = torch.cat([left.row(), right.row()]), torch.cat([left._col, right._col])
    return from_coo(row, col, value, (num_rows, num_cols), False)


def union(left: SparseStorage, right: SparseStorage) -> SparseStorage:
    left_value, right_value = left._value, right._value
    value: Tensor | None = None
    if left_value is not None and right_value is not None:
        value = torch.cat([left_value, right_value])
    return _overlaid(left, right, value).coalesce("sum")


def intersection(left: SparseStorage, right: SparseStorage) -> SparseStorage:
    left, right = left.coalesce("sum"), right.coalesce("sum")
    split = left._col.numel()
    both = _overlaid(left, right, torch.arange(split + right._col.numel(), device=left._col.device))
    row, col, source = both.row(), both._col, both._value
    assert source is not None
    shared = differs_from_next(row, col).logical_not().nonzero().squeeze(1)
    value, factor = left._value, right._value
    if value is not None:
        value = calls.take(value, calls.take(source, shared))
    if factor is not None:
        factor = calls.take(factor, calls.take(source, shared + 1) - split)
        value = (
            factor if value is None else left_aligned(value, factor) * left_aligned(factor, value)
        )
    return from_coo(
        calls.take(row, shared), calls.take(col, shared), value, both._sparse_sizes, True
    )
