"""The mean of each group."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .gather import batch_of_src, fake_resized
from .groups import save_groups, saved_groups
from .registration.derivatives import Arguments, Gradients, differentiable
from .registration.library import fake
from .shapes import averaged


class _Mean:
    def setup_context(self, ctx: Any, inputs: Arguments, output: Tensor) -> None:
        save_groups(ctx, inputs)

    def backward(self, ctx: Any, grad: Tensor) -> Gradients:
        groups, _ = saved_groups(ctx)
        return (groups.spread(averaged(grad, groups.counts(grad.device), groups.dim)),)

    def jvp(self, ctx: Any, tangent: Tensor, *_: None) -> Tensor:
        return scatter_mean(tangent, *saved_groups(ctx, for_jvp=True)[0].arguments, False)


@differentiable("scatter_mean", ["src"], _Mean(), batch_of_src)
def scatter_mean(
    src: Tensor,
    dim: int,
    size: int,
    index: Tensor | None,
    ptr: Tensor | None = None,
    order: Tensor | None = None,
    floor: bool = False,
) -> Tensor:
    return torch.ops.fastsparse.scatter_mean(src, dim, size, index, ptr, order, floor)


fake("scatter_mean")(fake_resized)
