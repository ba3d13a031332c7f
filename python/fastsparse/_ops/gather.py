"""gather and scatter_sum, each of which is the other's gradient."""

from __future__ import annotations

import os
from typing import Any

import torch
from torch import Tensor

from .._runtime.modes import is_eager
from .registration.derivatives import Arguments, Gradients, differentiable, primals, save
from .registration.library import fake
from .shapes import resized


def batch_of_src(operator: Any, args: list[Any], batched: list[int]) -> Any:
    src, dim, *rest = args
    return operator(src, dim + 1 if dim >= 0 else dim, *rest) if batched == [0] else None


@fake("gather", "scatter_sum", "_scatter_sum_in_any_order")
def fake_resized(src: Tensor, dim: int, size: int, *_: object, **__: object) -> Tensor:
    return src.new_empty(resized(src.shape, dim, size))


class _Linear:
    def setup_context(self, ctx: Any, inputs: Arguments, output: Tensor) -> None:
        src, ctx.dim, ctx.size, index, ptr, order = inputs
        ctx.src_size = src.size(ctx.dim)
        save(ctx, index, ptr, order)


class _Gather(_Linear):
    def backward(self, ctx: Any, grad: Tensor) -> Gradients:
        if not grad.is_complex():
            return (sum_of_groups(grad, ctx.dim, ctx.src_size, *ctx.saved_tensors),)
        parts = torch.view_as_real(grad.resolve_conj())
        sums = scatter_sum(parts, ctx.dim % grad.dim(), ctx.src_size, *ctx.saved_tensors)
        return (torch.view_as_complex(sums),)

    def jvp(self, ctx: Any, tangent: Tensor, *_: None) -> Tensor:
        return gather(tangent, ctx.dim, ctx.size, *primals(ctx))


@differentiable("gather", ["src"], _Gather(), batch_of_src)
def gather(
    src: Tensor,
    dim: int,
    size: int,
    index: Tensor | None,
    ptr: Tensor | None = None,
    order: Tensor | None = None,
) -> Tensor:
    return torch.ops.fastsparse.gather(src, dim, size, index, ptr, order)


def take(src: Tensor, index: Tensor) -> Tensor:
    """`src[index]` for a 1-D index, checked, and with a repeatable gradient."""
    return gather(src, 0, index.numel(), index, None, None)


class _Sum(_Linear):
    def backward(self, ctx: Any, grad: Tensor) -> Gradients:
        return (gather(grad, ctx.dim, ctx.src_size, *ctx.saved_tensors),)

    def jvp(self, ctx: Any, tangent: Tensor, *_: None) -> Tensor:
        return scatter_sum(tangent, ctx.dim, ctx.size, *primals(ctx))


@differentiable("scatter_sum", ["src"], _Sum(), batch_of_src)
def scatter_sum(
    src: Tensor,
    dim: int,
    size: int,
    index: Tensor | None,
    ptr: Tensor | None = None,
    order: Tensor | None = None,
) -> Tensor:
    return torch.ops.fastsparse.scatter_sum(src, dim, size, index, ptr, order)


@differentiable("_scatter_sum_in_any_order", ["src"], _Sum(), batch_of_src)
def _sum_in_any_order(
    src: Tensor,
    dim: int,
    size: int,
    index: Tensor | None,
    ptr: Tensor | None = None,
    order: Tensor | None = None,
) -> Tensor:
    return torch.ops.fastsparse._scatter_sum_in_any_order(src, dim, size, index, ptr, order)


def sum_of_groups(
    src: Tensor, dim: int, size: int, index: Tensor | None, ptr: Tensor | None, order: Tensor | None
) -> Tensor:
    """`scatter_sum`, with float atomics if the user has opted in. A recorded program never has."""
    if not torch.jit.is_scripting():
        if src.is_cuda and is_eager() and os.environ.get("FASTSPARSE_FLOAT_ATOMICS") == "1":
            if not torch.are_deterministic_algorithms_enabled():
                return _sum_in_any_order(src, dim, size, index, ptr, order)
    return scatter_sum(src, dim, size, index, ptr, order)
