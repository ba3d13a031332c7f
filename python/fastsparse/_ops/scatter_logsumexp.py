"""log(sum(exp(x))) of each group."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .gather import batch_of_src, fake_resized
from .groups import FromPartials, Groups
from .registration.derivatives import differentiable
from .registration.library import fake
from .softmax import scatter_softmax


class _LogSumExp(FromPartials):
    def partials(self, src: Tensor, groups: Groups, *options: Any) -> Tensor:
        return scatter_softmax(src, *groups.arguments, False)


@differentiable("scatter_logsumexp", ["src"], _LogSumExp(), batch_of_src)
def scatter_logsumexp(
    src: Tensor,
    dim: int,
    size: int,
    index: Tensor | None,
    ptr: Tensor | None = None,
    order: Tensor | None = None,
) -> Tensor:
    return torch.ops.fastsparse.scatter_logsumexp(src, dim, size, index, ptr, order)


fake("scatter_logsumexp")(fake_resized)
