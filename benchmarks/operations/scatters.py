"""Scatter over a graph's shuffled row indices, sort included, and pooling into a few groups."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ..harness.graphs import Graph
from ..harness.operation import OURS, Call, Contender, Operation, library, require
from .products import dense

WIDTHS = (1, 8, 64)
POOLED_GROUPS = 4
_MOST_ELEMENTS = 1 << 29

Inputs = Callable[[Graph, int], tuple[Tensor, Tensor, int]]
Scatter = Callable[[Tensor, Tensor, int], Any]


def shuffled(graph: Graph, width: int) -> tuple[Tensor, Tensor, int]:
    """With one feature the source is a vector, which is torch's fastest form."""
    index = graph.row[graph.shuffle[: _MOST_ELEMENTS // width]]
    return dense(graph, len(index), width).squeeze(1), index, graph.sizes[0]


def distinct(graph: Graph, width: int) -> tuple[Tensor, Tensor, int]:
    """Without ties, among which torch shares the gradient and we do not."""
    src, index, size = shuffled(graph, width)
    require(graph.nnz <= 1 << 24)
    ranks = torch.stack([graph.shuffle[: len(index)].roll(k) + 1 for k in range(width)], 1).float()
    return ranks.view_as(src), index, size


def pooled(graph: Graph, width: int) -> tuple[Tensor, Tensor, int]:
    count = min(graph.nnz, _MOST_ELEMENTS // width)
    index = torch.arange(count, device=graph.device) * POOLED_GROUPS // count
    return dense(graph, count, width).squeeze(1), index, POOLED_GROUPS


def expanded(index: Tensor, src: Tensor) -> Tensor:
    return index if src.dim() == 1 else index.unsqueeze(1).expand_as(src)


def by_scatter_add(src: Tensor, index: Tensor, size: int) -> Tensor:
    return src.new_zeros(size, *src.shape[1:]).scatter_add_(0, expanded(index, src), src)


def by_index_add(src: Tensor, index: Tensor, size: int) -> Tensor:
    return src.new_zeros(size, *src.shape[1:]).index_add_(0, index, src)


def by_scatter_reduce(src: Tensor, index: Tensor, size: int) -> Tensor:
    out = src.new_zeros(size, *src.shape[1:])
    return out.scatter_reduce_(0, expanded(index, src), src, "amax", include_self=False)


def by_torch_mean(src: Tensor, index: Tensor, size: int) -> Tensor:
    counts = by_scatter_add(src.new_ones(len(index)), index, size).clamp_(min=1)
    return by_scatter_add(src, index, size) / (counts if src.dim() == 1 else counts[:, None])


def by_torch_softmax(src: Tensor, index: Tensor, size: int) -> Tensor:
    exp = (src - by_scatter_reduce(src.detach(), index, size).index_select(0, index)).exp_()
    return exp / by_scatter_add(exp, index, size).index_select(0, index)


def by_library(name: str, function: str) -> Scatter:
    def scatter(src: Tensor, index: Any, size: int) -> Any:
        return found()(src, index, 0, dim_size=size)

    found = functools.cache(lambda: getattr(library(name), function))
    return scatter


def values_of(out: Any) -> Tensor:
    return out[0] if isinstance(out, tuple) else out


def timed(inputs: Inputs, scatter: Scatter, backward: bool) -> Contender:
    def prepare(graph: Graph, width: int) -> Call:
        src, index, size = inputs(graph, width)
        if not backward:
            return functools.partial(scatter, src, index, size)
        shape = values_of(scatter(src, index, size)).shape
        src, grad = (
            src.detach().requires_grad_(),
            dense(graph, shape[0], width, 1).view(shape).to(src.dtype),
        )
        return lambda: torch.autograd.grad(values_of(scatter(src, index, size)), src, grad)[0]

    return prepare


def operation(
    name: str,
    inputs: Inputs,
    function: str,
    by_torch: dict[str, Scatter],
    backward: bool = False,
    tolerance: float = 1e-4,
) -> Operation:
    def in_float64(graph: Graph, width: int) -> tuple[Tensor, Tensor, int]:
        src, index, size = inputs(graph, width)
        return src.double(), index, size

    def work(graph: Graph, width: int) -> tuple[int, int]:
        _, index, size = inputs(graph, width)
        count, passes = len(index), 1 + backward
        written = {"scatter_max": 12 * size, "scatter_softmax": 4 * count}.get(function, 4 * size)
        return passes * (count * (8 + 4 * width) + written * width), passes * count * width

    forms = {OURS: by_library(OURS, function), **by_torch}
    forms["torch_scatter"] = by_library("torch_scatter", function)
    exact = timed(in_float64, next(iter(by_torch.values())), backward)
    return Operation(
        name,
        WIDTHS,
        {form: timed(inputs, scatter, backward) for form, scatter in forms.items()},
        lambda graph, width: exact(graph, width)(),
        work,
        lambda _, out: values_of(out),
        tolerance,
    )


def sorted_once(graph: Graph, width: int) -> Call:
    src, index, size = shuffled(graph, width)
    fastsparse = library(OURS)
    return functools.partial(fastsparse.scatter_sum, src, fastsparse.SortedIndex(index, size), 0)


def by_embedding_bag(graph: Graph, width: int) -> Call:
    """Reads the source through the same sort as we do."""
    src, index, size = shuffled(graph, width)
    ascending, order = index.sort(stable=True)
    ptr = torch.searchsorted(ascending, torch.arange(size, device=graph.device))
    rows, order, ptr = src.view(len(src), width), order.int(), ptr.int()
    return lambda: torch.nn.functional.embedding_bag(order, rows, ptr, mode="sum")


def by_segment_reduce(graph: Graph, width: int) -> Call:
    src, index, size = pooled(graph, width)
    ptr = torch.searchsorted(index, torch.arange(size + 1, device=graph.device))
    return lambda: torch.segment_reduce(src, "sum", offsets=ptr, unsafe=True)


_SUMS: dict[str, Scatter] = {
    "torch: scatter_add_": by_scatter_add,
    "torch: index_add_": by_index_add,
}
_SUM = operation("scatter_sum", shuffled, "scatter_sum", _SUMS)
_POOLING = operation("pooling", pooled, "scatter_sum", _SUMS, tolerance=5e-3)

OPERATIONS = [
    _SUM,
    operation("scatter_max", shuffled, "scatter_max", {"torch": by_scatter_reduce}),
    operation("scatter_softmax", shuffled, "scatter_softmax", {"torch": by_torch_softmax}),
    replace(
        _POOLING, contenders={**_POOLING.contenders, "torch: segment_reduce": by_segment_reduce}
    ),
    replace(
        _SUM,
        name="sorted_sum",
        contenders={**_SUM.contenders, OURS: sorted_once, "embedding_bag": by_embedding_bag},
    ),
    operation("sum_backward", shuffled, "scatter_sum", _SUMS, backward=True),
    operation("mean_backward", shuffled, "scatter_mean", {"torch": by_torch_mean}, backward=True),
    operation("softmax_backward", shuffled, "scatter_softmax", {"torch": by_torch_softmax}, True),
    operation("max_backward", distinct, "scatter_max", {"torch": by_scatter_reduce}, True),
]
