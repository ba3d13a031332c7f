"""Scatter and gather on a CPU, by an index that has the rank of `src` and broadcasts against it."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .._runtime.errors import with_typed_errors
from .._runtime.torch_private import bare, call_below_autograd, in_forward_ad, is_unwrapped
from .gather import fake_resized
from .registration.derivatives import (
    Arguments,
    Gradients,
    differentiable,
    is_plain_call,
    primals,
    save,
)
from .registration.library import fake
from .scatter_extremum import ExtremumDerivatives, fake_extremum

_add = bare(torch.ops.fastsparse._add_along_dim_.default)


def _batch_of_src(operator: Any, args: list[Any], batched: list[int]) -> Any:
    src, dim, size, index, *rest = args
    return operator(src, dim + 1, size, index.unsqueeze(0), *rest) if batched == [0] else None


class _Linear:
    def __init__(self, sums: bool) -> None:
        self.sums = sums

    def setup_context(self, ctx: Any, inputs: Arguments, output: Tensor) -> None:
        src, ctx.dim, ctx.size, index = inputs
        ctx.src_size = src.size(ctx.dim)
        save(ctx, index)

    def backward(self, ctx: Any, grad: Tensor) -> Gradients:
        adjoint = gather_along_dim if self.sums else sum_along_dim
        return (adjoint(grad, ctx.dim, ctx.src_size, *ctx.saved_tensors),)

    def jvp(self, ctx: Any, tangent: Tensor, *_: None) -> Tensor:
        return (sum_along_dim if self.sums else gather_along_dim)(
            tangent, ctx.dim, ctx.size, *primals(ctx)
        )


@differentiable("_sum_along_dim", ["src"], _Linear(sums=True), _batch_of_src)
def sum_along_dim(src: Tensor, dim: int, size: int, index: Tensor) -> Tensor:
    return torch.ops.fastsparse._sum_along_dim(src, dim, size, index)


@differentiable("_gather_along_dim", ["src"], _Linear(sums=False), _batch_of_src)
def gather_along_dim(src: Tensor, dim: int, size: int, index: Tensor) -> Tensor:
    return torch.ops.fastsparse._gather_along_dim(src, dim, size, index)


@differentiable("_extremum_along_dim", ["src"], ExtremumDerivatives(), _batch_of_src)
def extremum_along_dim(
    src: Tensor, dim: int, size: int, index: Tensor, largest: bool
) -> tuple[Tensor, Tensor]:
    return torch.ops.fastsparse._extremum_along_dim(src, dim, size, index, largest)


fake("_sum_along_dim", "_gather_along_dim")(fake_resized)
fake("_extremum_along_dim")(fake_extremum)


class _RecordAddition(torch.autograd.Function):
    """Comes before the addition, so that `out` is still untouched if autograd objects."""

    @staticmethod
    def forward(ctx: Any, out: Tensor, src: Tensor, dim: int, index: Tensor) -> Tensor:
        ctx.mark_dirty(out)
        ctx.save_for_backward(index)
        ctx.dim, ctx.length = dim, src.size(dim)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Gradients:
        return grad, gather_along_dim(grad, ctx.dim, ctx.length, *ctx.saved_tensors), None, None


def _share_memory(a: Tensor, b: Tensor) -> bool:
    first, second = sorted((t.untyped_storage() for t in (a, b)), key=torch.UntypedStorage.data_ptr)
    return first.data_ptr() + first.nbytes() > second.data_ptr()


def can_add_in_place(out: Tensor, src: Tensor, index: Tensor) -> bool:
    """Only in plain eager mode."""
    return (
        is_plain_call((out, src, index))
        and not in_forward_ad()
        and is_unwrapped(out)
        and is_unwrapped(src)
        and out.is_cpu
        and out.dtype == src.dtype
        and out.dtype in (torch.float32, torch.float64)
        and out.is_contiguous()
        and not out.requires_grad
        and out.is_inference() == torch.is_inference_mode_enabled()
        and not _share_memory(out, src)
        and not index.is_inference()
    )


@with_typed_errors
def add_along_dim_(out: Tensor, src: Tensor, dim: int, index: Tensor) -> Tensor:
    _RecordAddition.apply(out, src, dim, index)
    call_below_autograd(_add, (out, src, dim, index))
    return out
