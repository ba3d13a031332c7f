"""Softmax over the stored entries."""

from __future__ import annotations

import torch
from torch import Tensor

from .._ops.reductions import reduce_groups
from .._runtime.arguments import integer
from .matrix import Matrix


def softmax_values(matrix: Matrix, dim: int) -> Tensor:
    value = matrix.value
    if value is None:
        value = torch.ones_like(matrix.plan.col, dtype=torch.float32)
    if not value.is_floating_point():
        raise ValueError("softmax needs floating values; convert them with `to`")
    dim, rank = integer(dim, "dim"), value.dim() + 1
    if dim < -rank or dim >= rank:
        raise ValueError(f"dim is {dim}, but the matrix has {rank} dimensions")
    dim = dim % rank
    num_rows, num_cols = matrix.plan.sizes
    if dim == 0:
        return reduce_groups("softmax", value, 0, num_cols, matrix.plan.col, None, None)
    if dim == 1:
        return reduce_groups("softmax", value, 0, num_rows, None, matrix.plan.rowptr(), None)
    return value.softmax(dim - 1)
