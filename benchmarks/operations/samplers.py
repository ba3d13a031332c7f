"""The samplers and SpGEMM, on undirected graphs. A loader has `--threads 1`.

Each prepares a call and a check. Samples are random, so a check verifies that every sampled edge is
in the graph and returns the size of the result, which the two libraries must then agree on.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..harness.graphs import Graph, features
from ..harness.operation import OURS, Call, Contender, Operation, Summarized, library, require
from .products import matrix

Prepared = tuple[Call, Callable[[Any], int]]

# A graph whose square takes more multiplications than this is left out of that case.
_MOST_TERMS = 10**8
_RELATIONS = [("a", "to", "a"), ("a", "to", "b"), ("b", "to", "a")]
_KEYS = ["__".join(relation) for relation in _RELATIONS]


def _operators(name: str) -> Any:
    if name == OURS:
        return library("fastsparse._replaces.samplers")
    library(name)
    return torch.ops.torch_sparse


def _batches(graph: Graph, size: int) -> Iterator[Tensor]:
    """Successive calls get different seeds, as in training, and so find the cache cold."""
    order = torch.from_numpy(np.random.default_rng(3).permutation(graph.sizes[0]))
    return itertools.cycle(order.split(size)[: max(graph.sizes[0] // size, 1)])


def _real_edges(graph: Graph, row: Tensor, col: Tensor, entry: Tensor | None) -> int:
    if entry is None:
        size = graph.sizes[1]
        entry = torch.searchsorted(graph.row * size + graph.col, row * size + col)
        entry = entry.clamp(max=graph.nnz - 1)
    if not (graph.row[entry].equal(row) and graph.col[entry].equal(col)):
        raise SystemExit(f"a sample of {graph.name} holds an edge that the graph does not")
    return entry.numel()


def _check_block(graph: Graph) -> Callable[[Any], int]:
    def check(block: Any) -> int:
        rowptr, col, nodes, entry = block[:4]
        return _real_edges(graph, nodes[torch.repeat_interleave(rowptr.diff())], nodes[col], entry)

    return check


def _check_typed(graph: Graph, has_ids: bool = True) -> Callable[[Any], int]:
    def check(sample: Any) -> int:
        nodes, source, target, ids = sample
        return sum(
            _real_edges(
                graph,
                nodes[dst][target[key]],
                nodes[src][source[key]],
                ids[key] if has_ids else None,
            )
            for key, (src, _, dst) in zip(_KEYS, _RELATIONS, strict=True)
        )

    return check


def _typed(graph: Graph) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    return dict.fromkeys(_KEYS, graph.rowptr), dict.fromkeys(_KEYS, graph.col)


def _neighbors(directed: bool) -> Callable[[str, Graph], Prepared]:
    def prepare(name: str, graph: Graph) -> Prepared:
        sample, seeds = _operators(name).neighbor_sample, _batches(graph, 1024)
        return (
            lambda: sample(graph.rowptr, graph.col, next(seeds), [15, 10], False, directed),
            lambda out: _real_edges(graph, out[0][out[2]], out[0][out[1]], out[3]),
        )

    return prepare


def _hetero(name: str, graph: Graph) -> Prepared:
    sample, seeds = _operators(name).hetero_neighbor_sample, _batches(graph, 1024)
    args, fanouts = (["a", "b"], _RELATIONS, *_typed(graph)), {key: [10, 5] for key in _KEYS}
    return lambda: sample(*args, {"a": next(seeds)}, fanouts, 2, False, True), _check_typed(graph)


def _temporal(name: str, graph: Graph) -> Prepared:
    """All times are equal, since torch_sparse finds fewer neighbours where some are late."""
    sample, seeds = _operators(name).hetero_temporal_neighbor_sample, _batches(graph, 1024)
    args, fanouts = (["a", "b"], _RELATIONS, *_typed(graph)), {key: [10, 5] for key in _KEYS}
    times = dict.fromkeys("ab", torch.zeros(graph.sizes[0], dtype=torch.int64))
    return (
        lambda: sample(*args, {"a": next(seeds)}, fanouts, times, 2, False, True),
        _check_typed(graph),
    )


def _hgt(name: str, graph: Graph) -> Prepared:
    sample, seeds = _operators(name).hgt_sample, _batches(graph, 128)
    counts = {"a": [512, 512], "b": [512, 512]}
    # torch_sparse gives the wrong ids to the edges of a node with more than 50 neighbours.
    check = _check_typed(graph, has_ids=name == OURS)
    return lambda: sample(*_typed(graph), {"a": next(seeds)}, counts, 2), check


def _sample_adj(name: str, graph: Graph) -> Prepared:
    sample, seeds = _operators(name).sample_adj, _batches(graph, 1024)
    return lambda: sample(graph.rowptr, graph.col, next(seeds), 25, False), _check_block(graph)


def _ego(name: str, graph: Graph) -> Prepared:
    sample, seeds = _operators(name).ego_k_hop_sample_adj, _batches(graph, 256)
    return lambda: sample(graph.rowptr, graph.col, next(seeds), 2, 5, False), _check_block(graph)


def _saint(name: str, graph: Graph) -> Prepared:
    induce, subsets = _operators(name).saint_subgraph, _batches(graph, graph.sizes[0] // 10)

    def call() -> tuple[Tensor, ...]:
        nodes = next(subsets)
        return nodes, *induce(nodes, graph.rowptr, graph.row, graph.col)

    return call, lambda out: _real_edges(graph, out[0][out[1]], out[0][out[2]], out[3])


def _walk(name: str, graph: Graph) -> Prepared:
    walk = _operators(name).random_walk
    # torch_sparse leaves the graph when it starts at a node without neighbours.
    starts = (
        batch[graph.rowptr[batch + 1] > graph.rowptr[batch]] for batch in _batches(graph, 4096)
    )
    batches = itertools.cycle(list(itertools.islice(starts, 32)))

    def check(walks: Tensor) -> int:
        return _real_edges(graph, walks[:, :-1].flatten(), walks[:, 1:].flatten(), None)

    return lambda: walk(graph.rowptr, graph.col, next(batches), 20), check


def _square(name: str, graph: Graph) -> Prepared:
    adj = matrix(name, graph)

    def check(product: Any) -> int:
        x = features(graph.sizes[0], 1) + 1
        torch.testing.assert_close(product @ x, adj @ (adj @ x), rtol=1e-3, atol=0)
        return product.nnz()

    return lambda: adj @ adj, check


def _pyg_sampler(name: str) -> Any:
    if name == OURS:
        return library("fastsparse._replaces.pyg_samplers")
    return library("pyg_lib").sampler


def _pyg_neighbors(kind: str) -> Callable[[str, Graph], Prepared]:
    def prepare(name: str, graph: Graph) -> Prepared:
        sample, seeds = _pyg_sampler(name).neighbor_sample, _batches(graph, 1024)
        # With these times, rows that are sorted by column are sorted by time.
        seed_time = torch.full([min(1024, graph.sizes[0])], graph.sizes[0] // 2)
        middle = {"disjoint": True, "seed_time": seed_time}
        by_kind: dict[str, dict[str, Any]] = {
            "plain": {},
            "disjoint": {"disjoint": True},
            "weighted": {"edge_weight": features(graph.nnz, seed=5).abs() + 0.01},
            "node_time": {"node_time": torch.arange(graph.sizes[0]), **middle},
            "edge_time": {"edge_time": graph.col.clone(), **middle},
        }
        options = by_kind[kind]

        def check(out: Any) -> int:
            nodes = out[2] if out[2].dim() == 1 else out[2][:, 1]
            return _real_edges(graph, nodes[out[0]], nodes[out[1]], out[3])

        return lambda: sample(graph.rowptr, graph.col, next(seeds), [15, 10], **options), check

    return prepare


def _pyg_hetero(name: str, graph: Graph) -> Prepared:
    sample, seeds = _pyg_sampler(name).hetero_neighbor_sample, _batches(graph, 1024)
    matrices = dict.fromkeys(_RELATIONS, graph.rowptr), dict.fromkeys(_RELATIONS, graph.col)
    fanouts = {relation: [10, 5] for relation in _RELATIONS}

    def check(out: Any) -> int:
        source, target, ids = (
            dict(zip(_KEYS, map(out[i].get, _RELATIONS), strict=True)) for i in (0, 1, 3)
        )
        return _check_typed(graph)((out[2], source, target, ids))

    return lambda: sample(*matrices, {"a": next(seeds)}, fanouts, csc=True), check


# Their peer is pyg-lib, and that of the others is torch_sparse.
PYG_LIB_CASES = {
    **{
        kind: _pyg_neighbors(kind)
        for kind in ("plain", "disjoint", "weighted", "node_time", "edge_time")
    },
    "typed": _pyg_hetero,
}
CASES = {
    "neighbor": _neighbors(directed=True),
    "induced": _neighbors(directed=False),
    "hetero": _hetero,
    "temporal": _temporal,
    "hgt": _hgt,
    "sample_adj": _sample_adj,
    "ego": _ego,
    "saint": _saint,
    "walk": _walk,
    "spspmm": _square,
    **PYG_LIB_CASES,
}


def _contender(case: str, name: str) -> Contender:
    def prepare(graph: Graph, _: int) -> Call:
        require(graph.sizes[0] == graph.sizes[1])
        require(case != "spspmm" or graph.rowptr.diff()[graph.col].sum() <= _MOST_TERMS)
        call, check = CASES[case](name, graph)
        count = 1 if case == "spspmm" else 4
        return Summarized(call, lambda: torch.tensor(sum(check(call()) for _ in range(count))))

    return prepare


OPERATIONS = [
    Operation(
        case,
        (1,),
        {
            n: _contender(case, n)
            for n in (OURS, "pyg_lib" if case in PYG_LIB_CASES else "torch_sparse")
        },
        None,
        tolerance=0.05,
        devices=("cpu",),
    )
    for case in CASES
]
