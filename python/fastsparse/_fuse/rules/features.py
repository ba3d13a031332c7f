"""Sums and concatenations along the axes of one edge's value."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..checks import axis_of, require
from ..message import Broadcast, Message
from ..programs.expressions import add_up, expand, join
from .elementwise import div, widened
from .table import rule
from .views import view_of

_ALONG_THE_EDGES = "it works along the edges"


def axes_of(x: Message, dim: Any) -> list[int]:
    dims = list(dim) if isinstance(dim, (list, tuple)) else [dim]
    require(dim is not None and len(dims) > 0, _ALONG_THE_EDGES)
    axes = sorted({axis_of(each, x.rank) for each in dims}, reverse=True)
    require(x.axis not in axes and len(axes) == len(dims), _ALONG_THE_EDGES)
    return axes


def total(x: Message, dim: Any, keepdim: bool) -> Message:
    require(x.dtype.is_floating_point, "the result is not a floating number")
    node, features, edge_axis = x.node, list(x.features), x.axis
    for axis in axes_of(x, dim):
        at = axis - (axis > x.axis)
        node = add_up(node, features[at], math.prod(features[at + 1 :]))
        features[at : at + 1] = [1] if keepdim else []
        edge_axis -= axis < x.axis and not keepdim
    return Message(node, tuple(features), edge_axis, x.dtype, [x])


@rule(torch.sum, Tensor.sum)
def _sum(x: Message, dim: Any = None, keepdim: bool = False, *, axis: Any = None) -> Message:
    return total(widened(x), axis if dim is None else dim, keepdim)


@rule(torch.mean, Tensor.mean)
def mean(x: Message, dim: Any = None, keepdim: bool = False) -> Message:
    sums = total(x, dim, keepdim)
    return div(sums, x.node.width // sums.node.width)


@rule(torch.cat, torch.concat)
def _cat(tensors: Sequence[Any], dim: Any = 0) -> Message:
    broadcast = Broadcast(*tensors)
    first = broadcast.inputs[0]
    (axis,) = axes_of(first, dim)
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


@rule(Tensor.repeat)
def _repeat(x: Message, *repeats: Any) -> Message:
    counts = list(repeats[0] if len(repeats) == 1 and isinstance(repeats[0], Sequence) else repeats)
    require(len(counts) == x.rank and all(type(each) is int and each > 0 for each in counts), "")
    require(counts.pop(x.axis) == 1, _ALONG_THE_EDGES)
    node, inner = x.node, 1
    for size, count in zip(reversed(x.features), reversed(counts), strict=True):
        node, inner = expand(node, count, inner * size), inner * size * count
    return Message(node, tuple(map(operator.mul, x.features, counts)), x.axis, x.dtype, [x])
