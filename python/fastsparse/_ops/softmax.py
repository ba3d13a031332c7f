"""Fake kernels and derivatives of softmax over groups, and of its fused gradient.

With y the result, g its gradient and S the total of a group, the gradient is y * (g - S(g * y)),
or g - exp(y) * S(g) for the logarithm.
"""

import torch
from torch import Tensor

from .._errors import with_typed_errors
from .derivatives import Derivative, differentiable
from .groups import Groups, batch_of_src
from .library import fake


@fake("scatter_softmax", "_softmax_backward")
def _fake_softmax(src: Tensor, *_: object, **__: object) -> Tensor:
    return src.new_empty(src.shape)


@with_typed_errors
def _gradient(grad: Tensor, groups: Groups, log: bool, y: Tensor) -> Tensor:
    return torch.ops.fastsparse._softmax_backward(grad, *groups.arguments, log, y)


def _gradient_adjoint(vector: Tensor, groups: Groups, log: bool, y: Tensor) -> Tensor:
    if log:
        return groups.members_only(vector - groups.total(vector * y.exp()))
    return _gradient(vector, groups, log, y)


def _softmax(grad: Tensor, groups: Groups, log: bool, result: Tensor) -> Tensor:
    return _gradient(grad, groups, log, result)


def _softmax_tangent(tangent: Tensor, groups: Groups, log: bool, result: Tensor) -> Tensor:
    return _gradient_adjoint(tangent, groups, log, result)


def _gradient_in_y(grad: Tensor, groups: Groups, log: bool, src: Tensor, y: Tensor) -> Tensor:
    if log:
        return -grad * y.exp() * groups.total(src)
    return groups.members_only(grad * (src - groups.total(src * y)) - src * groups.total(grad * y))


def _gradient_tangent_in_y(
    tangent: Tensor, groups: Groups, log: bool, src: Tensor, y: Tensor
) -> Tensor:
    if log:
        return _gradient_in_y(tangent, groups, log, src, y)
    return groups.members_only(
        tangent * (src - groups.total(src * y)) - y * groups.total(src * tangent)
    )


differentiable(
    "scatter_softmax", {"src": Derivative(_softmax, _softmax_tangent)}, batch_rule=batch_of_src
)
differentiable(
    "_softmax_backward",
    {"src": Derivative(_gradient_adjoint), "y": Derivative(_gradient_in_y, _gradient_tangent_in_y)},
)
