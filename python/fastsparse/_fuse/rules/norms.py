"""Norms, normalizations and the softmax of one edge's value, and BatchNorm over all edges."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..._runtime.modes import is_traced
from ..checks import require, require_dense
from ..message import Broadcast, Message
from ..programs.expressions import WHOLE, Node, elementwise, expand, join, part, power, where
from ..sharing import store_shared
from .elementwise import clamp, div, floating, sub, widened
from .features import axes_of, mean, total
from .table import rule
from .views import detach


def _root(a: Node) -> Node:
    """The gradient of a norm is 0 at 0."""
    return where(a, power(where(a, a, 1), 0.5), 0)


@rule(torch.linalg.vector_norm)
def _vector_norm(x: Message, ord: Any = 2, dim: Any = None, keepdim: bool = False) -> Message:
    require(type(ord) in (int, float) and ord in (1, 2), "the norm is neither 1 nor 2")
    require(x.dtype.itemsize > 2, "autocast may widen the result")
    if ord == 1:
        return total(floating(functools.partial(elementwise, "abs"), x), dim, keepdim)
    return floating(_root, total(floating(lambda a: a * a, x), dim, keepdim))


@rule(torch.norm, Tensor.norm)
def _norm(
    x: Message,
    p: Any = "fro",
    dim: Any = None,
    keepdim: bool = False,
    out: Any = None,
    dtype: Any = None,
) -> Message:
    require(out is None and dtype is None, "out or dtype is given")
    return _vector_norm(x, 2 if p == "fro" else p, dim, keepdim)


@rule(torch.linalg.norm)
def _linalg_norm(x: Message, ord: Any = None, dim: Any = None, keepdim: bool = False) -> Message:
    require(type(dim) is int, "the norm is that of a matrix")
    return _norm(x, 2 if ord is None else ord, dim, keepdim)


@rule(functional.normalize)
def _normalize(x: Message, p: Any = 2, dim: Any = 1, eps: Any = 1e-12, out: Any = None) -> Message:
    return div(x, clamp(_norm(x, p, dim, True, out), min=eps))


def _affine(x: Message, scale: Any, shift: Any) -> Message:
    """Parameters in float32 leave a 16-bit input its dtype."""
    for formula, each in (Node.__mul__, scale), (Node.__add__, shift):
        x = x if each is None else Broadcast(x, each).apply(formula, x.dtype)
    return x


def _require_parameters(x: Message, shape: Sequence[int], *parameters: Any) -> None:
    require(isinstance(x, Message), "only a parameter is a message")
    given = [each for each in parameters if each is not None]
    for each in given:
        require_dense(each)
        require(each.device == x.device and tuple(each.shape) == tuple(shape), "the shapes differ")
    dtypes, wide = {each.dtype for each in given}, torch.promote_types(x.dtype, torch.float32)
    require(dtypes <= {x.dtype} or dtypes == {wide}, "the dtypes differ")


@rule(functional.layer_norm)
def _layer_norm(
    x: Message,
    normalized_shape: Sequence[int],
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
) -> Message:
    _require_parameters(x, normalized_shape, weight, bias)
    x, dims = widened(x), list(range(-len(normalized_shape), 0))
    require(tuple(normalized_shape) == x.shape[-len(dims) :], "the shapes differ")
    centered = sub(x, mean(x, dims, True))
    variance = mean(floating(lambda a: a * a, centered), dims, True)
    out = floating(Node.__mul__, centered, floating(lambda a: power(a + eps, -0.5), variance))
    return _affine(out, weight, bias)


def _statistics(x: Message) -> tuple[Tensor, Tensor]:
    """The mean and the variance. Taking them about a first mean keeps the digits."""
    store_shared(x)
    center = detach(x).evaluate(WHOLE, dtype=x.accumulator)[0] / x.num_edges
    width, centered = x.node.width, Node.__sub__(*Broadcast(x, center).nodes())
    both = x.with_node(join(centered, centered * centered, 1))
    both.features = (2 * width,)
    offset, square = (both.evaluate(WHOLE, dtype=x.accumulator)[0] / x.num_edges).split(width)
    return center + offset, square - offset * offset


@rule(functional.batch_norm)
def _batch_norm(
    x: Message,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Message:
    require(isinstance(x, Message) and (x.rank, x.axis) == (2, 0), "the edges are not the batch")
    require(x.dtype.is_floating_point and eps > 0, "the result is not a floating number")
    _require_parameters(x, x.features, running_mean, running_var, weight, bias)
    buffers = [each for each in (running_mean, running_var) if each is not None]
    require(len(buffers) == 2 or (training and not buffers), "running statistics are missing")
    require(not any(each.requires_grad for each in buffers), "the statistics need a gradient")
    center, variance = _statistics(x) if training else (each.to(x.accumulator) for each in buffers)
    scale = (variance + eps).rsqrt()
    out = _affine(_affine(x, None, -center), scale if weight is None else scale * weight, bias)
    news = center, variance * (x.num_edges / (x.num_edges - 1))
    for running, new in zip(buffers if training else (), news, strict=False):
        # torch's own update keeps the version, as it has saved the buffer in earlier calls.
        own = running if is_traced() else running.data
        own.copy_(running * (1 - momentum) + new.detach() * momentum)
    return out


def _largest(node: Node, count: int, inner: int) -> Node:
    """`node` as (n, count, inner) becomes (n, inner). The halves overlap where count is odd."""
    while count > 1:
        half = (count + 1) // 2
        halves = (part(node, count * inner, half * inner, at * inner) for at in (0, count - half))
        node, count = elementwise("maximum", *halves), half
    return node


@rule("softmax")
def _softmax(x: Message, dim: Any = None, _stacklevel: int = 3, dtype: Any = None) -> Message:
    require(type(dim) is int and type(_stacklevel) is int and dtype is None, "dim or dtype")
    x, (axis,) = widened(x), axes_of(x, dim)
    at = axis - (axis > x.axis)
    count, inner = x.features[at], math.prod(x.features[at + 1 :])

    def shifted(a: Node) -> Node:
        largest = _largest(Node("detach", (a,), a.width), count, inner)
        return elementwise("exp", a - expand(largest, count, inner))

    powers = floating(shifted, x)
    return div(powers, total(powers, axis, True))
