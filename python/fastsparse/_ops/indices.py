"""Fake kernels of the operators on indices alone."""

import torch
from torch import Tensor

from .library import fake


@fake("ind2ptr")
def _ind2ptr(index: Tensor, size: int) -> Tensor:
    return index.new_empty(size + 1)


@fake("ptr2ind")
def _ptr2ind(ptr: Tensor, length: int) -> Tensor:
    return ptr.new_empty(length)


@fake("_flatten_index")
def _flatten_index(index: Tensor, dim: int, bound: int) -> Tensor:
    return index.new_empty(index.shape, dtype=torch.int64)


@fake("index_sort")
def _index_sort(index: Tensor, bound: int) -> tuple[Tensor, Tensor]:
    return index.new_empty(index.shape), index.new_empty(index.shape, dtype=torch.int64)


@fake("group_index")
def _group_index(index: Tensor, size: int) -> tuple[Tensor, Tensor]:
    return index.new_empty(size + 1), index.new_empty(index.shape)


@fake("sort_entries")
def _sort_entries(
    row: Tensor, col: Tensor, num_rows: int, num_cols: int
) -> tuple[Tensor, Tensor, Tensor]:
    return col.new_empty(col.shape), col.new_empty(col.shape), col.new_empty(col.shape)


@fake("csr2csc")
def _csr2csc(
    rowptr: Tensor, col: Tensor, num_cols: int, int32: bool = False
) -> tuple[Tensor, Tensor, Tensor]:
    colptr = col.new_empty(num_cols + 1, dtype=torch.int32 if int32 else col.dtype)
    return colptr, colptr.new_empty(col.shape), colptr.new_empty(col.shape)
