"""The commonest product without the general path, whose fixed cost decides on a small graph."""

from __future__ import annotations

from typing import Any

from torch import Tensor, is_grad_enabled
from torch.compiler import is_dynamo_compiling

from .._ops.transposes import spmm_kernel
from .._runtime.errors import raise_if_tagged
from .._runtime.torch_private import is_unobserved, is_unwrapped
from .matrix import Matrix


def quick_product(matrix: Matrix, x: Any) -> Tensor | None:
    """`matrix @ x` for a matrix x on a CPU, if nothing needs to see the call. Otherwise None."""
    if is_dynamo_compiling() or type(x) is not Tensor or (x.requires_grad and is_grad_enabled()):
        return None
    plan, value = matrix.plan, matrix.value
    rowptr, col = plan.known_rowptr, plan.col
    if not (type(rowptr) is type(col) is Tensor and x.is_cpu and col.is_cpu):
        return None
    if not (is_unobserved(x) and is_unwrapped(x) and x.ndim == 2 and x.shape[0] == plan.sizes[1]):
        return None
    if value is not None and not (
        type(value) is Tensor
        and value.dtype is x.dtype
        and value.ndim == 1
        and not value.requires_grad
        and is_unwrapped(value)
    ):
        return None
    try:
        return spmm_kernel(rowptr, col, value, x)
    except Exception as error:
        raise_if_tagged(error)
        raise
