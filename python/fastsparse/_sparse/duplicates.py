"""Entries that share a cell, in indices ordered by row and then column."""

from __future__ import annotations

import torch
from torch import Tensor

from .._ops import calls
from .._scatter.segment import segment_csr


def differs_from_next(row: Tensor, col: Tensor) -> Tensor:
    """True for the last entry of each cell."""
    is_last = torch.arange(col.numel(), device=col.device) == col.numel() - 1
    return (row != row.roll(-1)) | (col != col.roll(-1)) | is_last


def merge_duplicates(
    row: Tensor, col: Tensor, value: Tensor | None, reduce: str
) -> tuple[Tensor, Tensor, Tensor | None]:
    last = differs_from_next(row, col).nonzero().squeeze(1)
    if value is not None:
        value = segment_csr(value, torch.cat([last.new_zeros(1), last + 1]), None, reduce)
    return calls.take(row, last), calls.take(col, last), value
