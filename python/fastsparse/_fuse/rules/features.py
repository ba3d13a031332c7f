"""Sums, norms and concatenations along the axes of one edge's value."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..checks import axis_of, require
from ..message import Broadcast, Message
from ..programs.expressions import Node, add_up, elementwise, join, power, where
from .elementwise import add, clamp, div, floating, sub, widened
from .table import rule
from .views import view_of

_ALONG_THE_EDGES = "it works along the edges"


def _axes(x: Message, dim: Any) -> list[int]:
    dims = list(dim) if isinstance(dim, (list, tuple)) else [dim]
    require(dim is not None and len(dims) > 0, _ALONG_THE_EDGES)
    axes = sorted({axis_of(each, x.rank) for each in dims}, reverse=True)
    require(x.axis not in axes and len(axes) == len(dims), _ALONG_THE_EDGES)
    return axes


def _total(x: Message, dim: Any, keepdim: bool) -> Message:
    require(x.dtype.is_floating_point, "the result is not a floating number")
    node, features, edge_axis = x.node, list(x.features), x.axis
    for axis in _axes(x, dim):
        at = axis - (axis > x.axis)
        node = add_up(node, features[at], math.prod(features[at + 1 :]))
        features[at : at + 1] = [1] if keepdim else []
        edge_axis -= axis < x.axis and not keepdim
    return Message(node, tuple(features), edge_axis, x.dtype, [x])


@rule(torch.sum, Tensor.sum)
def _sum(x: Message, dim: Any = None, keepdim: bool = False, *, axis: Any = None) -> Message:
    return _total(widened(x), axis if dim is None else dim, keepdim)


@rule(torch.mean, Tensor.mean)
def _mean(x: Message, dim: Any = None, keepdim: bool = False) -> Message:
    total = _total(x, dim, keepdim)
    return div(total, x.node.width // total.node.width)


def _root(a: Node) -> Node:
    """The gradient of a norm is 0 at 0."""
    return where(a, power(where(a, a, 1), 0.5), 0)


@rule(torch.linalg.vector_norm)
def _vector_norm(x: Message, ord: Any = 2, dim: Any = None, keepdim: bool = False) -> Message:
    require(type(ord) in (int, float) and ord in (1, 2), "the norm is neither 1 nor 2")
    require(x.dtype.itemsize > 2, "autocast may widen the result")
    if ord == 1:
        return _total(floating(functools.partial(elementwise, "abs"), x), dim, keepdim)
    return floating(_root, _total(floating(lambda a: a * a, x), dim, keepdim))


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


@rule(functional.layer_norm)
def _layer_norm(
    x: Message,
    normalized_shape: Sequence[int],
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
) -> Message:
    require(isinstance(x, Message), "only a parameter is a message")
    x, dims = widened(x), list(range(-len(normalized_shape), 0))
    shapes = [normalized_shape, *(each.shape for each in (weight, bias) if each is not None)]
    require(all(tuple(shape) == x.shape[-len(dims) :] for shape in shapes), "the shapes differ")
    centered = sub(x, _mean(x, dims, True))
    variance = _mean(floating(lambda a: a * a, centered), dims, True)
    out = floating(Node.__mul__, centered, floating(lambda a: power(a + eps, -0.5), variance))
    out = out if weight is None else floating(Node.__mul__, out, weight)
    out = out if bias is None else add(out, bias)
    require(out.dtype == x.dtype, "the dtypes differ")
    return out


@rule(torch.cat, torch.concat)
def _cat(tensors: Sequence[Any], dim: Any = 0) -> Message:
    broadcast = Broadcast(*tensors)
    first = broadcast.inputs[0]
    (axis,) = _axes(first, dim)
    others = first.shape[:axis], first.shape[axis + 1 :]
    for shape in (tuple(each.shape) for each in tensors):
        is_same = len(shape) == first.rank and (shape[:axis], shape[axis + 1 :]) == others
        require(is_same, "the shapes differ")
    at = axis - (axis > first.axis)
    num_runs = math.prod(first.features[:at])
    node = functools.reduce(
        lambda a, b: join(a, b, num_runs), (node for node, _ in broadcast.parts)
    )
    size = sum(features[at] for _, features in broadcast.parts)
    return broadcast.message(node, (*first.features[:at], size, *first.features[at + 1 :]))


@rule(torch.stack)
def _stack(tensors: Sequence[Any], dim: Any = 0) -> Message:
    def unsqueezed(each: Any) -> Any:
        return (
            view_of(torch.unsqueeze, each, dim)
            if isinstance(each, Message)
            else each.unsqueeze(dim)
        )

    return _cat([unsqueezed(each) for each in tensors], dim)
