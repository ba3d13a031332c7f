"""Attention and edge features, forward plus backward, beside the steps that they fuse."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..harness.graphs import Graph, features
from ..harness.operation import OURS, Call, Contender, Operation, fingerprint, library, require

HEADS, WIDTH = 4, 16
# The peers and the reference hold several tensors of entries x features at once.
_MOST_ELEMENTS = 1 << 28

Layer = Callable[..., Tensor]
Build = Callable[[Graph], Layer]


def by_us(function: str, graph: Graph, **options: object) -> Layer:
    fastsparse = library(OURS)
    adj = fastsparse.SparseTensor(rowptr=graph.rowptr, col=graph.col, sparse_sizes=graph.sizes)
    return partial(getattr(fastsparse, function), adj, **options)


def attention_by_pyg(has_pointers: bool, graph: Graph) -> Layer:
    """The steps of GATConv and TransformerConv. With pointers, softmax works on segments."""
    utils, rowptr = library("torch_geometric.utils"), graph.rowptr if has_pointers else None

    def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        q, k = q.index_select(0, graph.row), k.index_select(0, graph.col)
        scores = functional.leaky_relu(q + k, 0.2) if q.dim() == 2 else (q * k).sum(2) / WIDTH**0.5
        weights = utils.softmax(scores, graph.row, rowptr, graph.sizes[0])
        messages = weights.unsqueeze(2) * v.index_select(0, graph.col)
        return utils.scatter(messages, graph.row, 0, graph.sizes[0])

    return attend


def edge_features_by_torch(reduce: str, graph: Graph) -> Layer:
    def aggregate(x: Tensor, edge_attr: Tensor) -> Tensor:
        messages = x.index_select(0, graph.col) * edge_attr
        out = x.new_zeros(graph.sizes[0], x.size(1))
        if reduce == "sum":
            return out.index_add_(0, graph.row, messages)
        slots = graph.row[:, None].expand_as(messages)
        return out.scatter_reduce_(0, slots, messages, "amax", include_self=False)

    return aggregate


def step(form: str, build: Build, dtype: torch.dtype = torch.float32) -> Contender:
    def prepare(graph: Graph, width: int) -> Call:
        require(graph.nnz * width <= _MOST_ELEMENTS)
        rows, cols = graph.sizes
        forms: dict[str, list[tuple[int, ...]]] = {
            "gat": [(rows, HEADS), (cols, HEADS), (cols, HEADS, WIDTH), (rows, HEADS, WIDTH)],
            "dot": [(count, HEADS, WIDTH) for count in (rows, cols, cols, rows)],
            "edges": [(cols, width), (graph.nnz, width), (rows, width)],
        }
        *operands, grad = (
            4 * features(*shape, seed=seed, device=graph.device).to(dtype)
            for seed, shape in enumerate(forms[form])
        )
        layer, operands = build(graph), [operand.requires_grad_() for operand in operands]

        def call() -> tuple[Tensor, ...]:
            out = layer(*operands)
            return out.detach(), *torch.autograd.grad(out, operands, grad)

        return call

    return prepare


def _rows(results: tuple[Tensor, ...]) -> Tensor:
    """A fingerprint of each row of the result and of each gradient."""
    return torch.from_numpy(np.concatenate([fingerprint(part) for part in results]))


def operation(
    name: str, form: str, ours: Build, peers: dict[str, Build], count: int | None = None
) -> Operation:
    """Only the first `count` of the result and the gradients are checked."""
    exact = step(form, next(iter(peers.values())), torch.float64)
    return Operation(
        name,
        (HEADS * WIDTH,),
        {contender: step(form, build) for contender, build in ({OURS: ours} | peers).items()},
        lambda graph, width: _rows(exact(graph, width)()[:count]),
        extract=lambda _, results: _rows(results[:count]),
        tolerance=1e-3,
        measures_memory=True,
    )


_PYG: dict[str, Build] = {
    "PyG: index": partial(attention_by_pyg, False),
    "PyG: pointers": partial(attention_by_pyg, True),
}

OPERATIONS = [
    operation("gat_attention", "gat", partial(by_us, "gat_attention"), _PYG),
    operation("dot_attention", "dot", partial(by_us, "dot_attention"), _PYG),
    operation(
        "edge_sum",
        "edges",
        partial(by_us, "aggregate", combine="mul"),
        {"torch": partial(edge_features_by_torch, "sum")},
    ),
    # Near ties send a gradient one way in float32 and another in float64.
    operation(
        "edge_max",
        "edges",
        partial(by_us, "aggregate", combine="mul", reduce="max"),
        {"torch": partial(edge_features_by_torch, "max")},
        count=1,
    ),
]
