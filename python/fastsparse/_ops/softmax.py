"""The softmax within each group, and its fused gradient.

With y the result, g its gradient and S the total of a group, the gradient is y * (g - S(g * y)),
or g - exp(y) * S(g) for the logarithm.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .gather import batch_of_src
from .groups import Groups, save_groups, saved_groups
from .registration.derivatives import Arguments, Gradients, differentiable, needs_derivative, total
from .registration.library import fake


def _jacobian_times(vector: Tensor, groups: Groups, log: bool, y: Tensor) -> Tensor:
    if log:
        return groups.members_only(vector - groups.total(vector * y.exp()))
    return softmax_backward(vector, *groups.arguments, log, y)  # this Jacobian is symmetric


class _Softmax:
    def setup_context(self, ctx: Any, inputs: Arguments, output: Tensor) -> None:
        save_groups(ctx, inputs, output)
        ctx.log = inputs[6]

    def backward(self, ctx: Any, grad: Tensor) -> Gradients:
        groups, (y,) = saved_groups(ctx)
        return (softmax_backward(grad, *groups.arguments, ctx.log, y),)

    def jvp(self, ctx: Any, tangent: Tensor, *_: None) -> Tensor:
        groups, (y,) = saved_groups(ctx, for_jvp=True)
        return _jacobian_times(tangent, groups, ctx.log, y)


@differentiable("scatter_softmax", ["src"], _Softmax(), batch_of_src)
def scatter_softmax(
    src: Tensor,
    dim: int,
    size: int,
    index: Tensor | None,
    ptr: Tensor | None = None,
    order: Tensor | None = None,
    log: bool = False,
) -> Tensor:
    return torch.ops.fastsparse.scatter_softmax(src, dim, size, index, ptr, order, log)


class _SoftmaxBackward:
    def setup_context(self, ctx: Any, inputs: Arguments, output: Tensor) -> None:
        g, *_, ctx.log, y = inputs
        save_groups(ctx, inputs, g if needs_derivative(ctx)[-1] else None, y)

    def backward(self, ctx: Any, grad: Tensor) -> Gradients:
        groups, (g, y) = saved_groups(ctx)
        needs_g, *_, needs_y = ctx.needs_input_grad
        of_g = _jacobian_times(grad, groups, ctx.log, y) if needs_g else None
        of_y = None
        if needs_y and ctx.log:
            of_y = -grad * y.exp() * groups.total(g)
        elif needs_y:
            of_y = groups.members_only(
                grad * (g - groups.total(g * y)) - g * groups.total(grad * y)
            )
        return of_g, None, None, None, None, None, None, of_y

    def jvp(self, ctx: Any, *tangents: Tensor | None) -> Tensor:
        groups, (g, y) = saved_groups(ctx, for_jvp=True)
        of_g, *_, of_y = tangents
        by_g = None if of_g is None else softmax_backward(of_g, *groups.arguments, ctx.log, y)
        if of_y is None:
            return total(by_g)
        if ctx.log:
            return total(by_g, -of_y * y.exp() * groups.total(g))
        by_y = of_y * (g - groups.total(g * y)) - y * groups.total(g * of_y)
        return total(by_g, groups.members_only(by_y))


@differentiable("_softmax_backward", ["src", "y"], _SoftmaxBackward())
def softmax_backward(
    src: Tensor,
    dim: int,
    size: int,
    index: Tensor | None,
    ptr: Tensor | None,
    order: Tensor | None,
    log: bool,
    y: Tensor,
) -> Tensor:
    return torch.ops.fastsparse._softmax_backward(src, dim, size, index, ptr, order, log, y)


@fake("scatter_softmax", "_softmax_backward")
def _fake(src: Tensor, *_: object, **__: object) -> Tensor:
    return src.new_empty(src.shape)
