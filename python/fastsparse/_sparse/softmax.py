"""Softmax over the stored entries."""

from __future__ import annotations

import torch
from torch import Tensor

from .._ops import calls
from ..storage import SparseStorage


def softmax_values(storage: SparseStorage, dim: int) -> Tensor:
    value = storage._value
    if value is None:
        value = torch.ones_like(storage._col, dtype=torch.float32)
    if not value.is_floating_point():
        raise ValueError("softmax needs floating values; convert them with `to`")
    rank = value.dim() + 1
    if dim < -rank or dim >= rank:
        raise ValueError(f"dim is {dim}, but the matrix has {rank} dimensions")
    dim = dim % rank
    num_rows, num_cols = storage._sparse_sizes
    if dim == 0:
        return calls.reduce_groups("softmax", value, 0, num_cols, storage._col, None, None)
    if dim == 1:
        return calls.reduce_groups(
            "softmax", value, 0, num_rows, None, storage._row_pointers(), None
        )
    return value.softmax(dim - 1)
