"""Conversions and checks of index arrays."""

from __future__ import annotations

import torch
from torch import Tensor

from .registration.library import fake
from .registration.recording import calls_operators


@calls_operators
def ind2ptr(index: Tensor, size: int) -> Tensor:
    return torch.ops.fastsparse.ind2ptr(index, size)


@fake("ind2ptr")
def _fake_ind2ptr(index: Tensor, size: int) -> Tensor:
    return index.new_empty(size + 1)


@calls_operators
def ptr2ind(ptr: Tensor, length: int) -> Tensor:
    return torch.ops.fastsparse.ptr2ind(ptr, length)


@fake("ptr2ind")
def _fake_ptr2ind(ptr: Tensor, length: int) -> Tensor:
    return ptr.new_empty(length)


@calls_operators
def flatten_index(index: Tensor, dim: int, bound: int) -> Tensor:
    """Offsets into a contiguous tensor shaped like `index`, but of size `bound` along `dim`."""
    return torch.ops.fastsparse._flatten_index(index, dim, bound)


@fake("_flatten_index")
def _fake_flatten_index(index: Tensor, dim: int, bound: int) -> Tensor:
    return index.new_empty(index.shape, dtype=torch.int64)


def checked_index(index: Tensor, bound: int) -> Tensor:
    """An int64 copy of a caller's index that is safe to give to torch's own indexing."""
    return flatten_index(index.reshape(-1), 0, bound).view(index.shape)


@calls_operators
def inspect_pattern(
    row: Tensor | None, rowptr: Tensor | None, col: Tensor, num_rows: int, num_cols: int
) -> tuple[bool, bool]:
    """Raises for a bad index. Returns whether rows are in order, and columns within each."""
    findings = torch.ops.fastsparse._inspect_pattern(row, rowptr, col, num_rows, num_cols)
    return findings & 2 == 0, findings & 1 == 0
