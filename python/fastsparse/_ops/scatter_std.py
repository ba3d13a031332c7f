"""The standard deviation of each group."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .gather import batch_of_src, fake_resized
from .groups import FromPartials, Groups
from .registration.derivatives import differentiable
from .registration.library import fake
from .scatter_mean import scatter_mean
from .shapes import along, widened


class _Deviation(FromPartials):
    def partials(self, src: Tensor, groups: Groups, *options: Any) -> Tensor:
        (unbiased,) = options
        wide = widened(src)
        std = scatter_std(wide, *groups.arguments, unbiased)
        freedom = (groups.counts(src.device) - (1 if unbiased else 0)).clamp(min=1).to(wide.dtype)
        divisor = std.masked_fill(std == 0, 1) * along(freedom + 1e-6, groups.dim, src.dim())
        # A constant group has the gradient 0, as in torch.std.
        scale = divisor.reciprocal().masked_fill(std == 0, 0)
        deviation = wide - groups.spread(scatter_mean(wide, *groups.arguments, False))
        return (deviation * groups.spread(scale)).to(src.dtype)


@differentiable("scatter_std", ["src"], _Deviation(), batch_of_src)
def scatter_std(
    src: Tensor,
    dim: int,
    size: int,
    index: Tensor | None,
    ptr: Tensor | None = None,
    order: Tensor | None = None,
    unbiased: bool = True,
) -> Tensor:
    return torch.ops.fastsparse.scatter_std(src, dim, size, index, ptr, order, unbiased)


fake("scatter_std")(fake_resized)
