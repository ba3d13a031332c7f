"""The gradients of a min or max SpMM in one operator each. They have no derivatives."""

from __future__ import annotations

import torch
from torch import Tensor

from .registration.library import fake
from .registration.recording import calls_operators
from .shapes import widened
from .spmm import empty_product


@fake("_argmax_gradient_of_x")
def _fake_of_x(
    col: Tensor, value: Tensor | None, arg: Tensor, grad: Tensor, num_cols: int
) -> Tensor:
    return empty_product(value, grad, num_cols)


@calls_operators
def gradient_of_x(
    col: Tensor, value: Tensor | None, arg: Tensor, grad: Tensor, num_cols: int
) -> Tensor:
    return torch.ops.fastsparse._argmax_gradient_of_x(col, value, arg, grad, num_cols)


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
