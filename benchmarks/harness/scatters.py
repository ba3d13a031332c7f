"""Scatter over a graph's shuffled row indices, sort included, and pooling into a few groups."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .graphs import Graph
from .operation import OURS, Call, Contender, Operation, library
from .products import dense

WIDTHS = (1, 8, 64)
POOLED_GROUPS = 4

Inputs = Callable[[Graph, int], tuple[Tensor, Tensor, int]]
Scatter = Callable[[Tensor, Tensor, int], Any]


def shuffled(graph: Graph, width: int) -> tuple[Tensor, Tensor, int]:
    """With one feature the source is a vector, which is torch's fastest form."""
    return dense(graph.nnz, width).squeeze(1), graph.row[graph.shuffle], graph.sizes[0]


def pooled(graph: Graph, width: int) -> tuple[Tensor, Tensor, int]:
    index = torch.arange(graph.nnz) * POOLED_GROUPS // graph.nnz
    return dense(graph.nnz, width).squeeze(1), index, POOLED_GROUPS


def expanded(index: Tensor, src: Tensor) -> Tensor:
    return index if src.dim() == 1 else index.unsqueeze(1).expand_as(src)


def by_scatter_add(src: Tensor, index: Tensor, size: int) -> Tensor:
    return src.new_zeros(size, *src.shape[1:]).scatter_add_(0, expanded(index, src), src)


def by_index_add(src: Tensor, index: Tensor, size: int) -> Tensor:
    return src.new_zeros(size, *src.shape[1:]).index_add_(0, index, src)


def by_scatter_reduce(src: Tensor, index: Tensor, size: int) -> Tensor:
    out = src.new_zeros(size, *src.shape[1:])
    return out.scatter_reduce_(0, expanded(index, src), src, "amax", include_self=False)


def by_torch_softmax(src: Tensor, index: Tensor, size: int) -> Tensor:
    exp = (src - by_scatter_reduce(src, index, size).index_select(0, index)).exp_()
    return exp.div_(by_scatter_add(exp, index, size).index_select(0, index))


def timed(inputs: Inputs, scatter: Scatter) -> Contender:
    return lambda graph, width: functools.partial(scatter, *inputs(graph, width))


def by_library(inputs: Inputs, name: str, function: str) -> Contender:
    def prepare(graph: Graph, width: int) -> Call:
        src, index, size = inputs(graph, width)
        return functools.partial(getattr(library(name), function), src, index, 0, dim_size=size)

    return prepare


def operation(
    name: str, inputs: Inputs, function: str, by_torch: dict[str, Scatter], tolerance: float = 1e-4
) -> Operation:
    def reference(graph: Graph, width: int) -> Tensor:
        src, index, size = inputs(graph, width)
        return next(iter(by_torch.values()))(src.double(), index, size)

    def work(graph: Graph, width: int) -> tuple[int, int]:
        size = inputs(graph, width)[2]
        written = {"scatter_max": 12 * size, "scatter_softmax": 4 * graph.nnz}.get(
            function, 4 * size
        )
        return graph.nnz * (8 + 4 * width) + written * width, graph.nnz * width

    contenders = {OURS: by_library(inputs, OURS, function)}
    contenders |= {form: timed(inputs, scatter) for form, scatter in by_torch.items()}
    contenders["torch_scatter"] = by_library(inputs, "torch_scatter", function)
    return Operation(
        name,
        WIDTHS,
        contenders,
        reference,
        work,
        lambda out: out[0] if isinstance(out, tuple) else out,
        tolerance,
    )


_SUMS: dict[str, Scatter] = {
    "torch: scatter_add_": by_scatter_add,
    "torch: index_add_": by_index_add,
}

OPERATIONS = [
    operation("scatter_sum", shuffled, "scatter_sum", _SUMS),
    operation("scatter_max", shuffled, "scatter_max", {"torch": by_scatter_reduce}),
    operation("scatter_softmax", shuffled, "scatter_softmax", {"torch": by_torch_softmax}),
    operation("pooling", pooled, "scatter_sum", _SUMS, tolerance=1e-3),
]
