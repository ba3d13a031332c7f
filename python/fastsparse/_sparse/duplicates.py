"""Entries that share a position."""

from __future__ import annotations

import torch
from torch import Tensor

from .._ops.gather import take
from .._ops.scatter_mul import scatter_mul
from .._runtime.modes import can_read
from .._scatter.composite import with_fractions
from .._scatter.segment import segment_csr
from .build import from_coo, in_full_order
from .matrix import Matrix


def differs_from_next(row: Tensor, col: Tensor) -> Tensor:
    """True for the last entry of each position, in indices ordered by row and then column."""
    is_last = torch.arange(col.numel(), device=col.device) == col.numel() - 1
    return (row != row.roll(-1)) | (col != col.roll(-1)) | is_last


def is_coalesced(matrix: Matrix) -> bool:
    row, col = matrix.plan.row(), matrix.plan.col
    return bool(((row[1:] > row[:-1]) | (col[1:] > col[:-1])).all())


def coalesce(matrix: Matrix, reduce: str) -> Matrix:
    value = matrix.value
    if reduce == "mean" and value is not None:
        matrix = matrix.with_value(with_fractions(value))
    if can_read(matrix.plan.col) and is_coalesced(matrix):
        return matrix
    ordered = in_full_order(matrix)
    row, col, value = ordered.plan.row(), ordered.plan.col, ordered.value
    last = differs_from_next(row, col).nonzero().squeeze(1)
    if value is not None:
        ptr = torch.cat([last.new_zeros(1), last + 1])
        if reduce == "mul":
            value = scatter_mul(value, 0, last.size(0), None, ptr, None)
        else:
            value = segment_csr(value, ptr, None, reduce)
    return from_coo(take(row, last), take(col, last), value, matrix.plan.sizes, True)
