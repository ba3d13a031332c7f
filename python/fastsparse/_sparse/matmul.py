"""Sparse times dense."""

from __future__ import annotations

import torch
from torch import Tensor

from .._ops import calls, eager
from ..storage import SparseStorage


def _values_for(storage: SparseStorage, x: Tensor) -> Tensor | None:
    """Checks the operands' shapes, and casts the values to the dtype of x."""
    value, num_cols = storage._value, storage._sparse_sizes[1]
    if not isinstance(x, Tensor):
        raise TypeError("a SparseTensor can only be multiplied by a Tensor or a SparseTensor")
    rank = x.dim()
    node_axis = 0 if rank <= 2 or (value is not None and value.dim() > 1) else -2
    if rank == 0 or x.size(node_axis) != num_cols:
        raise ValueError(
            f"cannot multiply a sparse matrix of size {list(storage._sparse_sizes)} by a tensor of "
            f"shape {list(x.shape)}: its axis {node_axis} must have size {num_cols}"
        )
    if x.device != storage._col.device:
        raise ValueError(f"x is on {x.device}, but the sparse matrix is on {storage._col.device}")
    if value is None or value.dtype == x.dtype:
        return value
    return value.to(x.dtype)


def extremum(storage: SparseStorage, x: Tensor, largest: bool) -> tuple[Tensor, Tensor]:
    value = _values_for(storage, x)
    return calls.spmm_extremum(storage._row_pointers(), storage._col, value, x, largest)


def spmm(storage: SparseStorage, x: Tensor, reduce: str) -> Tensor:
    value = _values_for(storage, x)
    rowptr, col, cache = storage._row_pointers(), storage._col, storage._cache
    is_sum, is_extremum = reduce == "sum" or reduce == "add", reduce == "min" or reduce == "max"
    if not torch.jit.is_scripting():
        if is_sum and eager.applies(value, x):
            return eager.spmm_sum(rowptr, col, value, x, storage._sparse_sizes[1], cache)
        if is_extremum and eager.applies(value, x):
            return eager.spmm_extremum(rowptr, col, value, x, reduce == "max")
    if is_sum:
        return calls.spmm_sum(rowptr, col, value, x, cache)
    if is_extremum:
        return calls.spmm_extremum(rowptr, col, value, x, reduce == "max")[0]
    if reduce == "mean":
        return calls.spmm_mean(rowptr, col, value, x, cache)
    raise ValueError(f"reduce is '{reduce}', but it must be 'sum', 'add', 'mean', 'min' or 'max'")
