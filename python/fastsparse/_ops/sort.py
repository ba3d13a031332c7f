"""Stable sorts of indices."""

from __future__ import annotations

import torch
from torch import Tensor

from .registration.library import fake
from .registration.recording import calls_operators


@calls_operators
def index_sort(index: Tensor, bound: int) -> tuple[Tensor, Tensor]:
    return torch.ops.fastsparse.index_sort(index, bound)


@fake("index_sort")
def _fake_index_sort(index: Tensor, bound: int) -> tuple[Tensor, Tensor]:
    return index.new_empty(index.shape), index.new_empty(index.shape, dtype=torch.int64)


@calls_operators
def group_index(index: Tensor, size: int) -> tuple[Tensor, Tensor]:
    return torch.ops.fastsparse.group_index(index, size)


@fake("group_index")
def _fake_group_index(index: Tensor, size: int) -> tuple[Tensor, Tensor]:
    return index.new_empty(size + 1), index.new_empty(index.shape)


@calls_operators
def sort_entries(
    row: Tensor, col: Tensor, num_rows: int, num_cols: int
) -> tuple[Tensor, Tensor, Tensor]:
    return torch.ops.fastsparse.sort_entries(row, col, num_rows, num_cols)


@fake("sort_entries")
def _fake_sort_entries(
    row: Tensor, col: Tensor, num_rows: int, num_cols: int
) -> tuple[Tensor, Tensor, Tensor]:
    return col.new_empty(col.shape), col.new_empty(col.shape), col.new_empty(col.shape)


@fake("csr2csc")
def _fake_csr2csc(
    rowptr: Tensor, col: Tensor, num_cols: int, int32: bool = False
) -> tuple[Tensor, Tensor, Tensor]:
    colptr = col.new_empty(num_cols + 1, dtype=torch.int32 if int32 else col.dtype)
    return colptr, colptr.new_empty(col.shape), colptr.new_empty(col.shape)
