"""The minimum or maximum of each group, and its position."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .gather import batch_of_src, fake_resized
from .registration.derivatives import Arguments, Gradients, differentiable, primals, save
from .registration.library import fake
from .shapes import resized, with_zero_row


class ExtremumDerivatives:
    def setup_context(self, ctx: Any, inputs: Arguments, output: tuple[Tensor, Tensor]) -> None:
        src, ctx.dim = inputs[:2]
        ctx.length = src.size(ctx.dim)
        save(ctx, output[1])

    def backward(self, ctx: Any, grad: Tensor) -> Gradients:
        # `arg` is the kernel's own, and repeats only in the added row.
        (arg,) = ctx.saved_tensors
        padded = grad.new_zeros(resized(grad.shape, ctx.dim, ctx.length + 1))
        return (padded.scatter_(ctx.dim, arg, grad).narrow(ctx.dim, 0, ctx.length),)

    def jvp(self, ctx: Any, tangent: Tensor, *_: None) -> Tensor:
        (arg,) = primals(ctx)
        return with_zero_row(tangent, ctx.dim).gather(ctx.dim, arg)


@differentiable("scatter_min", ["src"], ExtremumDerivatives(), batch_of_src)
def scatter_min(
    src: Tensor,
    dim: int,
    size: int,
    index: Tensor | None,
    ptr: Tensor | None = None,
    order: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    return torch.ops.fastsparse.scatter_min(src, dim, size, index, ptr, order)


@differentiable("scatter_max", ["src"], ExtremumDerivatives(), batch_of_src)
def scatter_max(
    src: Tensor,
    dim: int,
    size: int,
    index: Tensor | None,
    ptr: Tensor | None = None,
    order: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    return torch.ops.fastsparse.scatter_max(src, dim, size, index, ptr, order)


@fake("scatter_min", "scatter_max")
def fake_extremum(
    src: Tensor, dim: int, size: int, *_: object, **__: object
) -> tuple[Tensor, Tensor]:
    out = fake_resized(src, dim, size)
    return out, torch.empty_like(out, dtype=torch.int64)
