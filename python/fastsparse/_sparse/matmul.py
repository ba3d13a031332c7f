"""Sparse times dense, and dense times sparse."""

from __future__ import annotations

import torch
from torch import Tensor

from .._ops.spmm import spmm_mean, spmm_sum, spmm_transposed
from .._ops.spmm_extremum import spmm_extreme_values, spmm_max, spmm_min
from .._runtime.arguments import require_tensor
from .._scatter.grouping import resized
from .matrix import Matrix
from .quick_product import quick_product
from .values import lossless_dtype


def _operands(matrix: Matrix, x: Tensor) -> tuple[Tensor | None, Tensor]:
    """Checks the shapes. Values take the dtype of a floating x, and promote any other."""
    value, plan = matrix.value, matrix.plan
    if not isinstance(x, Tensor):
        raise TypeError(f"other must be a Tensor or a SparseTensor, not {type(x).__name__}")
    shape = x.shape
    node_axis = 0 if len(shape) <= 2 or (value is not None and value.dim() > 1) else -2
    if len(shape) == 0 or shape[node_axis] != plan.sizes[1]:
        raise ValueError(
            f"cannot multiply a sparse matrix of size {list(plan.sizes)} by a tensor of "
            f"shape {list(x.shape)}: its axis {node_axis} must have size {plan.sizes[1]}"
        )
    if not (x.is_cpu and plan.col.is_cpu) and x.device != plan.col.device:
        raise ValueError(f"x is on {x.device}, but the sparse matrix is on {plan.col.device}")
    if value is None or value.dtype == x.dtype:
        return value, x
    dtype = x.dtype if x.dtype == torch.bool else lossless_dtype(x, value)  # kernels refuse bool
    return value.to(dtype), x.to(dtype)


def extremum(matrix: Matrix, x: Tensor, largest: bool) -> tuple[Tensor, Tensor]:
    value, x = _operands(matrix, x)
    plan = matrix.plan
    if largest:
        return spmm_max(plan.rowptr(), plan.col, value, x, plan.cache())
    return spmm_min(plan.rowptr(), plan.col, value, x, plan.cache())


def spmm(matrix: Matrix, x: Tensor, reduce: str) -> Tensor:
    is_sum = reduce == "sum" or reduce == "add"
    if not torch.jit.is_scripting():
        if is_sum:
            product = quick_product(matrix, x)
            if product is not None:
                return product
    plan = matrix.plan
    value, x = _operands(matrix, x)
    if is_sum:
        return spmm_sum(plan.rowptr(), plan.col, value, x, plan.cache())
    if reduce == "mean":
        return spmm_mean(plan.rowptr(), plan.col, value, x, plan.cache())
    if reduce == "min" or reduce == "max":
        return spmm_extreme_values(plan.rowptr(), plan.col, value, x, reduce == "max", plan.cache())
    raise ValueError(f"reduce is '{reduce}', but it must be 'sum', 'add', 'mean', 'min' or 'max'")


def dense_times(x: Tensor, matrix: Matrix) -> Tensor:
    require_tensor(x, "other")
    value, plan = matrix.value, matrix.plan
    num_rows, num_cols = plan.sizes
    if x.dim() == 0 or x.size(-1) != num_rows or (value is not None and value.dim() > 1):
        raise ValueError(
            f"cannot multiply a tensor of shape {list(x.shape)} by a sparse matrix of size "
            f"{matrix.sizes()}: its last axis must have size {num_rows}, and each entry one value"
        )
    if value is not None:
        dtype = lossless_dtype(x, value)
        value, x = value.to(dtype), x.to(dtype)
    columns = x if x.dim() == 1 else x.flatten(0, -2).t()
    out = spmm_transposed(plan.rowptr(), plan.col, value, columns, num_cols, plan.cache())
    return (
        out
        if x.dim() == 1
        else out.t().contiguous().view(resized(list(x.shape), x.dim() - 1, num_cols))
    )
