"""Sums and means of sparse times dense, and sddmm. They differentiate into each other."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from torch import Tensor

from .cache import Cache, PlanInterface
from .registration.derivatives import (
    Arguments,
    Gradients,
    differentiable,
    needs_derivative,
    primals,
    save,
    total,
)
from .registration.library import fake, python_operator
from .shapes import averaged, node_axis, resized
from .transposes import spmm_kernel, transpose_of


def has_heads(value: Tensor | None) -> bool:
    return value is not None and value.dim() == 2


def empty_product(value: Tensor | None, x: Tensor, num_rows: int) -> Tensor:
    return x.new_empty(resized(x.shape, node_axis(x.dim(), has_heads(value)), num_rows))


def batch_of_x(operator: Any, args: list[Any], batched: list[int]) -> Any:
    rowptr, col, value, x, *rest = args
    if batched != [3] or has_heads(value):
        return None
    if x.dim() > 2:
        return operator(*args)
    # A batch of vectors is a matrix.
    output = operator(rowptr, col, value, x.t(), *rest)
    return output.t() if isinstance(output, Tensor) else tuple(part.t() for part in output)


def _cached_kernel(
    mean: bool, rowptr: Tensor, col: Tensor, value: Tensor | None, x: Tensor, cache: PlanInterface
) -> Tensor:
    if col.is_cuda:
        return spmm_kernel(rowptr, col, value, x, mean, None, cache.longest_row())
    return spmm_kernel(rowptr, col, value, x, mean)


class _Product:
    """What the derivatives of every product of `value` and `x` keep."""

    def setup_context(self, ctx: Any, inputs: Arguments, output: Tensor) -> None:
        rowptr, col, value, x = inputs[:4]
        needs = needs_derivative(ctx)
        save(ctx, rowptr, col, value if needs[3] else None, x if needs[2] else None)
        ctx.heads, ctx.x_shape, ctx.cache = has_heads(value), x.shape, inputs[-1]


class _Linear(_Product):
    def __init__(self, mean: bool) -> None:
        self.mean = mean

    def backward(self, ctx: Any, grad: Tensor) -> Gradients:
        rowptr, col, value, x = ctx.saved_tensors
        heads, x_shape, cache = ctx.heads, ctx.x_shape, ctx.cache
        axis = node_axis(len(x_shape), heads)
        if self.mean:
            grad = averaged(grad, rowptr.diff(), axis)
        _, _, needs_value, needs_x, _ = ctx.needs_input_grad
        of_value = sddmm(rowptr, col, grad, x, heads, cache) if needs_value else None
        of_x = spmm_transposed(rowptr, col, value, grad, x_shape[axis], cache) if needs_x else None
        return None, None, of_value, of_x, None

    def jvp(self, ctx: Any, *tangents: Tensor | None) -> Tensor:
        rowptr, col, value, x = primals(ctx)
        of_value, of_x, cache = *tangents[2:4], ctx.cache
        product = spmm_mean if self.mean else spmm_sum
        return total(
            None if of_value is None else product(rowptr, col, of_value, x, cache),
            None if of_x is None else product(rowptr, col, value, of_x, cache),
        )


@differentiable(
    "spmm_sum", ["value", "x"], _Linear(False), batch_of_x, partial(_cached_kernel, False)
)
def spmm_sum(
    rowptr: Tensor, col: Tensor, value: Tensor | None, x: Tensor, cache: Cache = None
) -> Tensor:
    return torch.ops.fastsparse.spmm_sum(rowptr, col, value, x, cache)


@differentiable(
    "spmm_mean", ["value", "x"], _Linear(True), batch_of_x, partial(_cached_kernel, True)
)
def spmm_mean(
    rowptr: Tensor, col: Tensor, value: Tensor | None, x: Tensor, cache: Cache = None
) -> Tensor:
    return torch.ops.fastsparse.spmm_mean(rowptr, col, value, x, cache)


@fake("spmm_sum", "spmm_mean", "_spmm")
def _fake_spmm(
    rowptr: Tensor, col: Tensor, value: Tensor | None, x: Tensor, *_: object, **__: object
) -> Tensor:
    return empty_product(value, x, rowptr.numel() - 1)


@python_operator(
    "spmm_transposed(Tensor rowptr, Tensor col, Tensor? value, Tensor x, SymInt num_cols,"
    " Tensor? cache=None) -> Tensor"
)
def _transposed_kernel(
    rowptr: Tensor, col: Tensor, value: Tensor | None, x: Tensor, num_cols: int, cache: Cache = None
) -> Tensor:
    num_rows = x.shape[node_axis(x.dim(), has_heads(value))]
    if num_rows != rowptr.numel() - 1:
        raise ValueError(
            f"fastsparse::spmm_transposed: x has {num_rows} rows, "
            f"but the matrix has {rowptr.numel() - 1}"
        )
    return transpose_of(rowptr, col, num_cols, cache).multiply(value, x)


def _by_transpose(
    rowptr: Tensor,
    col: Tensor,
    value: Tensor | None,
    x: Tensor,
    num_cols: int,
    cache: PlanInterface,
) -> Tensor:
    """Whoever has a plan has checked the shapes."""
    return cache.transpose().multiply(value, x)


class _Transposed(_Product):
    def setup_context(self, ctx: Any, inputs: Arguments, output: Tensor) -> None:
        super().setup_context(ctx, inputs, output)
        ctx.num_cols = inputs[4]

    def backward(self, ctx: Any, grad: Tensor) -> Gradients:
        rowptr, col, value, x = ctx.saved_tensors
        heads, cache = ctx.heads, ctx.cache
        needs_value, needs_x = ctx.needs_input_grad[2:4]
        of_value = sddmm(rowptr, col, x, grad, heads, cache) if needs_value else None
        of_x = spmm_sum(rowptr, col, value, grad, cache) if needs_x else None
        return None, None, of_value, of_x

    def jvp(self, ctx: Any, *tangents: Tensor | None) -> Tensor:
        rowptr, col, value, x = primals(ctx)
        of_value, of_x = tangents[2:4]
        options = ctx.num_cols, ctx.cache
        return total(
            None if of_value is None else spmm_transposed(rowptr, col, of_value, x, *options),
            None if of_x is None else spmm_transposed(rowptr, col, value, of_x, *options),
        )


@differentiable("spmm_transposed", ["value", "x"], _Transposed(), batch_of_x, _by_transpose)
def spmm_transposed(
    rowptr: Tensor, col: Tensor, value: Tensor | None, x: Tensor, num_cols: int, cache: Cache = None
) -> Tensor:
    return torch.ops.fastsparse.spmm_transposed(rowptr, col, value, x, num_cols, cache)


@fake("spmm_transposed")
def _fake_transposed(
    rowptr: Tensor, col: Tensor, value: Tensor | None, x: Tensor, num_cols: int, cache: Cache = None
) -> Tensor:
    return empty_product(value, x, num_cols)


class _Sddmm:
    def setup_context(self, ctx: Any, inputs: Arguments, output: Tensor) -> None:
        rowptr, col, a, b, heads, cache = inputs
        needs = needs_derivative(ctx)
        save(ctx, rowptr, col, a if needs[3] else None, b if needs[2] else None)
        ctx.heads, ctx.num_cols, ctx.cache = heads, b.size(node_axis(b.dim(), heads)), cache

    def backward(self, ctx: Any, grad: Tensor) -> Gradients:
        rowptr, col, a, b = ctx.saved_tensors
        num_cols, cache = ctx.num_cols, ctx.cache
        needs_a, needs_b = ctx.needs_input_grad[2:4]
        of_a = spmm_sum(rowptr, col, grad, b, cache) if needs_a else None
        of_b = spmm_transposed(rowptr, col, grad, a, num_cols, cache) if needs_b else None
        return None, None, of_a, of_b

    def jvp(self, ctx: Any, *tangents: Tensor | None) -> Tensor:
        rowptr, col, a, b = primals(ctx)
        heads, cache = ctx.heads, ctx.cache
        of_a, of_b = tangents[2:4]
        return total(
            None if of_a is None else sddmm(rowptr, col, of_a, b, heads, cache),
            None if of_b is None else sddmm(rowptr, col, a, of_b, heads, cache),
        )


@differentiable("sddmm", ["a", "b"], _Sddmm())
def sddmm(
    rowptr: Tensor, col: Tensor, a: Tensor, b: Tensor, heads: bool = False, cache: Cache = None
) -> Tensor:
    return torch.ops.fastsparse.sddmm(rowptr, col, a, b, heads, cache)


@fake("sddmm")
def _fake_sddmm(
    rowptr: Tensor, col: Tensor, a: Tensor, b: Tensor, heads: bool = False, cache: Cache = None
) -> Tensor:
    return a.new_empty((col.numel(), a.size(1)) if heads else (col.numel(),))
