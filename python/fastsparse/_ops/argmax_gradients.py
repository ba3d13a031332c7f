"""The gradients of a min or max SpMM in one kernel each. They have no derivatives."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .cache import Cache
from .registration.derivatives import call_with_cache
from .registration.library import fake, python_operator
from .registration.recording import calls_operators
from .shapes import widened
from .spmm import empty_product
from .transposes import transpose_of


@python_operator(
    "_spmm_extremum_backward(Tensor rowptr, Tensor col, Tensor? value, Tensor arg, Tensor grad,"
    " SymInt num_cols, Tensor? cache) -> Tensor"
)
def _kernel(
    rowptr: Tensor,
    col: Tensor,
    value: Tensor | None,
    arg: Tensor,
    grad: Tensor,
    num_cols: int,
    cache: Cache,
) -> Tensor:
    transpose = transpose_of(rowptr, col, num_cols, cache)
    return torch.ops.fastsparse._argmax_gradient_of_x.default(*transpose.indices, value, arg, grad)


@fake("_spmm_extremum_backward")
def _fake_of_x(*args: Any) -> Tensor:
    _, _, value, _, grad, num_cols, _ = args
    return empty_product(value, grad, num_cols)


@calls_operators
def gradient_of_x(
    rowptr: Tensor,
    col: Tensor,
    value: Tensor | None,
    arg: Tensor,
    grad: Tensor,
    num_cols: int,
    cache: Cache,
) -> Tensor:
    args = rowptr, col, value, arg, grad, num_cols, cache
    return call_with_cache(torch.ops.fastsparse._spmm_extremum_backward, _kernel, *args)


@fake("_argmax_gradient_of_values")
def _fake_of_values(
    rowptr: Tensor, col: Tensor, arg: Tensor, grad: Tensor, x: Tensor, heads: bool
) -> Tensor:
    return widened(x.new_empty((col.numel(), x.size(1)) if heads else (col.numel(),)))


@calls_operators
def gradient_of_values(
    rowptr: Tensor, col: Tensor, arg: Tensor, grad: Tensor, x: Tensor, heads: bool
) -> Tensor:
    sums = torch.ops.fastsparse._argmax_gradient_of_values(rowptr, col, arg, grad, x, heads)
    return sums.to(x.dtype)
