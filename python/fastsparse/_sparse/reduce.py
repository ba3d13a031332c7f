"""Reductions over the stored entries."""

from __future__ import annotations

import torch
from torch import Tensor

from .._runtime.arguments import integer
from .._runtime.modes import can_read
from .._scatter.composite import with_fractions
from .._scatter.scatter import scatter
from .._scatter.segment import segment_csr
from .matrix import Matrix


def _reduce_dense(value: Tensor, dim: int, reduce: str) -> Tensor:
    if reduce == "mean":
        return value.mean(dim)
    if reduce == "min":
        return value.min(dim)[0]
    if reduce == "max":
        return value.max(dim)[0]
    return value.sum(dim)


def _reduce_ones(matrix: Matrix, dim: int | None, sums: bool) -> Tensor:
    plan = matrix.plan
    if dim is None:
        counts = torch.full((), plan.col.numel(), dtype=torch.int64, device=plan.col.device)
    else:
        counts = plan.colcount() if dim == 0 else plan.rowptr().diff()
    return (counts if sums else counts > 0).float()


def reduction(matrix: Matrix, dim: int | None, reduce: str) -> Tensor:
    if reduce not in ["sum", "add", "mean", "min", "max"]:
        raise ValueError(
            f"reduce is '{reduce}', but it must be 'sum', 'add', 'mean', 'min' or 'max'"
        )
    value = matrix.value
    rank = 2 if value is None else value.dim() + 1
    if dim is not None:
        dim = integer(dim, "dim")
        if not -rank <= dim or dim >= rank:
            raise ValueError(f"dim is {dim}, but the matrix has {rank} dimensions")
        dim = dim % rank
    if value is None:
        return _reduce_ones(matrix, dim, reduce in ["sum", "add"])
    if reduce == "mean":
        value = with_fractions(value)
    elif reduce in ["sum", "add"]:
        value = value.to(torch.promote_types(value.dtype, torch.int64))  # as torch.sum does
    if dim is None:
        if can_read(value) and value.numel() == 0:
            return value.sum().to(value.dtype)
        return _reduce_dense(value.reshape(-1), 0, reduce)
    if dim == 0:
        return scatter(value, matrix.plan.col, 0, None, matrix.plan.sizes[1], reduce)
    if dim == 1:
        return segment_csr(value, matrix.plan.rowptr(), None, reduce)
    return _reduce_dense(value, dim - 1, reduce)
