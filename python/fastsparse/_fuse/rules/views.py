"""Views of a message, and the functions that only read its shape.

One rule serves every view. It makes the call on a tensor without data, and reads from the strides
of the result which elements of an edge's value are taken, and where the edges now stand.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ..._runtime.torch_private import example_of, without_dispatch_modes
from ..checks import UnsupportedError, is_same_size, require, static
from ..message import Message, expanded, is_row_major
from ..programs.expressions import Node, part
from .table import ALLOCATING, functions_named, rule

_VIEWS = (
    *("view", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze", "expand", "broadcast_to"),
    *("t", "transpose", "swapaxes", "permute", "movedim", "moveaxis", "contiguous"),
    *("narrow", "select", "chunk", "split", "unbind"),
)
_ATTRIBUTES = ("shape", "ndim", "dtype", "device", "layout")
_FLAGS = ("is_cpu", "is_cuda", "is_meta", "is_sparse", "is_nested", "is_quantized")
_READ_NO_DATA = (
    *("size", "dim", "numel", "__len__", "is_floating_point", "is_complex", "element_size"),
    *("new_zeros", "new_ones", "new_empty", "new_full"),
)
_LIKE = ("zeros_like", "ones_like", "empty_like", "full_like", "rand_like", "randn_like")

_MIXES_EDGES = "it selects or regroups edges"


def _concrete(option: Any, x: Message, num_edges: int) -> Any:
    """Without symbolic sizes."""
    if isinstance(option, (tuple, list)):
        parts = [_concrete(each, x, num_edges) for each in option]
        return parts if isinstance(option, list) else tuple(parts)
    if isinstance(option, torch.SymInt):
        return num_edges if is_same_size(option, x.num_edges) else static([option])[0]
    require(not isinstance(option, (Tensor, Message, torch.dtype)), _MIXES_EDGES)
    return option


def view_of(function: Callable[..., Any], x: Message, *args: Any, **kwargs: Any) -> Any:
    require(isinstance(x, Message), "an option is a message")
    num_edges = example_of(x.num_edges) or 1009
    positional = _concrete(args, x, num_edges)
    named = {name: _concrete(option, x, num_edges) for name, option in kwargs.items()}

    def parts_of(tensor: Tensor) -> tuple[Sequence[Tensor], bool]:
        try:
            found = function(tensor, *positional, **named)
        except (RuntimeError, IndexError, ValueError):
            raise UnsupportedError("the call is wrong") from None
        return ([found], True) if isinstance(found, Tensor) else (found, False)

    def replay(number: int, base: Tensor) -> Tensor:
        results = function(base, *args, **kwargs)
        return results if isinstance(results, Tensor) else results[number]

    with without_dispatch_modes(), torch.inference_mode(False):
        dense = torch.empty(x.shape_with(num_edges), device="meta")
        of_dense, is_single = parts_of(dense)
        require(all(each is dense or each._base is dense for each in of_dense), _MIXES_EDGES)
        # If x is a view itself, the call may copy it, as `reshape` and `contiguous` do.
        actual = dense if x.strided is None else x.strided
        of_actual = of_dense if actual is dense else parts_of(actual)[0]
    results = []
    for number, (taken, strided) in enumerate(zip(of_dense, of_actual, strict=True)):
        result = x if strided is actual else _strided(x, num_edges, taken)
        if result is not x and strided._base is not None:
            result.base, result.strided, result.replay = (
                x,
                strided,
                functools.partial(replay, number),
            )
        results.append(result)
    return results[0] if is_single else tuple(results)


def _strided(x: Message, num_edges: int, view: Tensor) -> Message:
    edge_stride = math.prod(x.features[x.axis :])
    axes = list(zip(view.shape, view.stride(), strict=True))
    require((num_edges, edge_stride) in axes and view.numel() > 0, _MIXES_EDGES)
    axis = axes.index((num_edges, edge_stride))
    del axes[axis]
    # From here on, strides and the offset count within one edge's value.
    outer, offset = divmod(int(view.storage_offset()), edge_stride * num_edges)
    last, steps = offset, []
    for size, stride in axes:
        if size > 1 and stride > 0:
            is_inner = stride < edge_stride
            require(is_inner or stride % (edge_stride * num_edges) == 0, _MIXES_EDGES)
            last += (size - 1) * stride * is_inner
            steps.append((size, stride if is_inner else stride // num_edges))
    require(last < edge_stride, _MIXES_EDGES)
    node = _taken(x.node, steps, outer * edge_stride + offset)
    features = tuple(size for size, _ in axes)
    taken = tuple(size if stride > 0 else 1 for size, stride in axes)
    result = x.with_node(expanded(node, taken, features))
    result.features, result.axis = features, axis
    return result


def _taken(node: Node, steps: list[tuple[int, int]], offset: int) -> Node:
    """The elements at the offset plus multiples of the strides, as one slice after another."""
    run = node.width
    for size, stride in [*steps, (1, 1)]:
        start = offset - offset % stride
        require(start + size * stride <= run, "it transposes or skips through the features")
        node, run, offset = part(node, run, size * stride, start), stride, offset % stride
    return node


def _without_data(function: Callable[..., Any], x: Any, *args: Any, **kwargs: Any) -> Any:
    require(isinstance(x, Message), "an option is a message")
    require(
        not any(isinstance(each, Message) for each in (*args, *kwargs.values())),
        "an option is a message",
    )
    return function(x.like(), *args, **kwargs)


def _new_like(function: Callable[..., Any], x: Message, *args: Any, **kwargs: Any) -> Any:
    require(is_row_major(x), "an operand is transposed")
    return _without_data(function, x, *args, **{"memory_format": torch.contiguous_format} | kwargs)


def _shaped_as(function: Callable[..., Any], x: Any, other: Any) -> Any:
    return view_of(function, x, other.shape) if isinstance(x, Message) else function(x, other.shape)


for _function in (function for name in _VIEWS for function in functions_named(name)):
    rule(_function)(functools.partial(view_of, _function))
for _function in (
    *(function for name in _READ_NO_DATA for function in functions_named(name)),
    *(getattr(Tensor, name).__get__ for name in _ATTRIBUTES + _FLAGS),
):
    rule(_function)(functools.partial(_without_data, _function))
for _name in _LIKE:
    rule(getattr(torch, _name))(functools.partial(_new_like, getattr(torch, _name)))
    ALLOCATING.add(getattr(torch, _name))
for _name in "view", "reshape", "expand":
    rule(getattr(Tensor, _name + "_as"))(functools.partial(_shaped_as, getattr(Tensor, _name)))
rule(Tensor.requires_grad.__get__)(lambda x: x.requires_grad)  # type: ignore[attr-defined]


@rule(torch.detach, Tensor.detach)
def detach(x: Message) -> Message:
    view = x.with_node(Node("detach", (x.node,), x.node.width))
    view.requires_grad, view.base, view.strided, view.replay = False, x, x.strided, Tensor.detach
    return view
