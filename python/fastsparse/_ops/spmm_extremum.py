"""The minimum or maximum of `value * x[col]` over each row."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._runtime.torch_private import call_below_autograd, in_func_transform, is_unwrapped
from .argmax_gradients import gradient_of_values, gradient_of_x
from .cache import Cache
from .gather import scatter_sum, take
from .indices import flatten_index
from .registration.derivatives import (
    Arguments,
    Gradients,
    differentiable,
    is_plain_call,
    is_recorded,
    may_be_differentiated,
    needs_derivative,
    primals,
    save,
    total,
)
from .registration.library import fake
from .registration.recording import calls_operators
from .shapes import along, node_axis, resized, with_zero_row
from .spmm import batch_of_x, empty_product


class _Argmax(NamedTuple):
    """Where each element of a min or max came from. Empty rows point at an added row of zeros."""

    col: Tensor
    arg: Tensor
    value_shape: torch.Size | None
    x_shape: torch.Size

    @property
    def heads(self) -> bool:
        return self.value_shape is not None and len(self.value_shape) == 2

    @property
    def axis(self) -> int:
        return node_axis(len(self.x_shape), self.heads)

    def in_x(self) -> Tensor:
        num_cols = self.x_shape[self.axis]
        col = torch.cat([self.col, self.col.new_full((1,), num_cols)])
        columns = take(col, self.arg.reshape(-1)).view(self.arg.shape)
        return flatten_index(columns, self.axis, num_cols + 1).view(-1)

    def in_value(self) -> Tensor:
        if not self.heads:
            return self.arg.reshape(-1)
        head = torch.arange(self.x_shape[1], device=self.arg.device)
        return (self.arg * self.x_shape[1] + along(head, 1, 3)).reshape(-1)

    def of_x(self, x: Tensor) -> Tensor:
        return take(with_zero_row(x, self.axis).reshape(-1), self.in_x()).view(self.arg.shape)

    def of_value(self, value: Tensor) -> Tensor:
        return take(with_zero_row(value, 0).reshape(-1), self.in_value()).view(self.arg.shape)

    def weighted(self, terms: Tensor, value: Tensor | None) -> Tensor:
        return terms if value is None else terms * self.of_value(value)


def _sum_at(terms: Tensor, offsets: Tensor, shape: Sequence[int], axis: int) -> Tensor:
    padded = resized(shape, axis, shape[axis] + 1)
    sums = scatter_sum(terms.reshape(-1), 0, math.prod(padded), offsets, None, None)
    return sums.view(padded).narrow(axis, 0, shape[axis])


class _Extremum:
    def setup_context(self, ctx: Any, inputs: Arguments, output: tuple[Tensor, Tensor]) -> None:
        rowptr, col, value, x = inputs[:4]
        needs = needs_derivative(ctx)
        save(ctx, rowptr, col, output[1], value if needs[3] else None, x if needs[2] else None)
        ctx.value_shape, ctx.x_shape = None if value is None else value.shape, x.shape

    def backward(self, ctx: Any, grad: Tensor) -> Gradients:
        rowptr, col, arg, value, x = ctx.saved_tensors
        argmax = _Argmax(col, arg, ctx.value_shape, ctx.x_shape)
        needs_value, needs_x = ctx.needs_input_grad[2:4]
        of_value = of_x = None
        # These need no index for each element, and a few launches where the rest takes a dozen.
        if grad.is_cuda and not (may_be_differentiated() or in_func_transform()):
            if needs_value:
                of_value = gradient_of_values(rowptr, col, arg, grad, x, argmax.heads)
            if needs_x:
                of_x = gradient_of_x(col, value, arg, grad, ctx.x_shape[argmax.axis])
            return None, None, of_value, of_x
        if needs_value:
            of_value = _sum_at(grad * argmax.of_x(x), argmax.in_value(), ctx.value_shape, 0)
        if needs_x:
            of_x = _sum_at(argmax.weighted(grad, value), argmax.in_x(), ctx.x_shape, argmax.axis)
        return None, None, of_value, of_x

    def jvp(self, ctx: Any, *tangents: Tensor | None) -> Tensor:
        _, col, arg, value, x = primals(ctx)
        argmax = _Argmax(col, arg, ctx.value_shape, ctx.x_shape)
        of_value, of_x = tangents[2:4]
        return total(
            None if of_value is None else argmax.weighted(argmax.of_x(x), of_value),
            None if of_x is None else argmax.weighted(argmax.of_x(of_x), value),
        )


@differentiable("spmm_min", ["value", "x"], _Extremum(), batch_of_x)
def spmm_min(
    rowptr: Tensor, col: Tensor, value: Tensor | None, x: Tensor, cache: Cache = None
) -> tuple[Tensor, Tensor]:
    return torch.ops.fastsparse.spmm_min(rowptr, col, value, x, cache)


@differentiable("spmm_max", ["value", "x"], _Extremum(), batch_of_x)
def spmm_max(
    rowptr: Tensor, col: Tensor, value: Tensor | None, x: Tensor, cache: Cache = None
) -> tuple[Tensor, Tensor]:
    return torch.ops.fastsparse.spmm_max(rowptr, col, value, x, cache)


def _are_unwrapped(value: Tensor | None, x: Tensor) -> bool:
    return is_unwrapped(x) and (value is None or is_unwrapped(value))


@calls_operators
def spmm_extreme_values(
    rowptr: Tensor, col: Tensor, value: Tensor | None, x: Tensor, largest: bool, cache: Cache
) -> Tensor:
    """Does not write the argmax, which outweighs the result, unless a derivative needs it."""
    if not torch.jit.is_scripting():
        args = rowptr, col, value, x, largest
        if is_plain_call(args) and not is_recorded(value, x) and _are_unwrapped(value, x):
            return call_below_autograd(torch.ops.fastsparse._spmm_extreme_values.default, args)
    if largest:
        return spmm_max(rowptr, col, value, x, cache)[0]
    return spmm_min(rowptr, col, value, x, cache)[0]


@fake("_spmm_extreme_values")
def _fake_values(rowptr: Tensor, col: Tensor, value: Tensor | None, x: Tensor, *_: bool) -> Tensor:
    return empty_product(value, x, rowptr.numel() - 1)


@fake("spmm_min", "spmm_max")
def _fake(
    rowptr: Tensor, col: Tensor, value: Tensor | None, x: Tensor, cache: Cache = None
) -> tuple[Tensor, Tensor]:
    out = _fake_values(rowptr, col, value, x)
    return out, torch.empty_like(out, dtype=torch.int64)
