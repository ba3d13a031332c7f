"""Walks, matchings and grid cells, which run on either device. Each result is checked by a rule."""

import torch
from torch import Tensor

from ..harness.graphs import Graph, features
from ..harness.operation import OURS, Call, Contender, Operation, library, require

_MOST_ENTRIES = 1 << 24


def _is_entry(graph: Graph, row: Tensor, col: Tensor) -> Tensor:
    return torch.isin(row * graph.sizes[1] + col, graph.row * graph.sizes[1] + graph.col)


def _is_small_and_square(graph: Graph) -> bool:
    return graph.sizes[0] == graph.sizes[1] and graph.nnz <= _MOST_ENTRIES


def biased_walks(name: str) -> Contender:
    def prepare(graph: Graph, length: int) -> Call:
        require(_is_small_and_square(graph))
        start = graph.row[graph.shuffle[:10_000]]
        walk = library(name).random_walk
        return lambda: walk(graph.row, graph.col, start, length, 0.5, 2, num_nodes=graph.sizes[0])

    return prepare


def walks_follow_edges(graph: Graph, walks: Tensor) -> Tensor:
    source, target = walks[:, :-1], walks[:, 1:]
    is_stuck = (graph.rowptr.diff()[source] == 0) & (source == target)
    return (_is_entry(graph, source, target) | is_stuck).all()


def matching(name: str) -> Contender:
    def prepare(graph: Graph, _: int) -> Call:
        require(_is_small_and_square(graph))
        row, col = torch.cat([graph.row, graph.col]), torch.cat([graph.col, graph.row])
        return lambda: library(name).graclus_cluster(row, col, None, graph.sizes[0])

    return prepare


def matching_is_maximal(graph: Graph, cluster: Tensor) -> Tensor:
    sizes = cluster.bincount()[cluster]
    could_join = (sizes[graph.row] == 1) & (sizes[graph.col] == 1) & (graph.row != graph.col)
    return (sizes <= 2).all() & ~could_join.any()


def _points(graph: Graph) -> Tensor:
    """At the middles of small cubes, so that rounding puts none into another cell."""
    return (features(graph.sizes[0], 3, device=graph.device) * 256).floor() + 128.5


def grid_cells(name: str) -> Contender:
    def prepare(graph: Graph, _: int) -> Call:
        pos = _points(graph)
        size, start, end = (pos.new_full((3,), each) for each in (8, 0, 255.9))
        return lambda: library(name).grid_cluster(pos, size, start, end)

    return prepare


def exact_cells(graph: Graph, _: int) -> Tensor:
    cell = (_points(graph) // 8).long()
    return cell[:, 0] + 32 * cell[:, 1] + 1024 * cell[:, 2]


_BOTH = OURS, "torch_cluster"

OPERATIONS = [
    Operation(
        "biased_walks",
        (40,),
        {n: biased_walks(n) for n in _BOTH},
        lambda *_: torch.tensor(True),
        extract=walks_follow_edges,
    ),
    Operation(
        "matching",
        (1,),
        {n: matching(n) for n in _BOTH},
        lambda *_: torch.tensor(True),
        extract=matching_is_maximal,
    ),
    Operation("grid_cells", (3,), {n: grid_cells(n) for n in _BOTH}, exact_cells, tolerance=0),
]
