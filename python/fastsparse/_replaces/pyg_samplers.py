"""Functions with the arguments and results of pyg-lib's neighbour samplers.

pyg-lib's samplers
------------------

`pyg_lib.sampler.neighbor_sample` and `hetero_neighbor_sample`, and the operators in
`torch.ops.pyg`, take the original's arguments. They also return the numbers of nodes and edges in
each hop.

- With `disjoint`, each seed has a tree of its own. The nodes are pairs of a seed's number and a
  node.
- With `node_time` or `edge_time`, and `seed_time`, only what is no later than the seed is followed.
  Times are integers, and need `disjoint`. Rows must be sorted by time, as PyG's loaders sort them;
  an unsorted row may give fewer neighbours or a `ValueError`, but never a late one.
- `temporal_strategy="last"` draws from the latest neighbours only.
- With `edge_weight`, edges are drawn in proportion. One of weight zero is taken only if no other is
  left. A negative or NaN weight raises `ValueError`.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._ops.sampling import require_cpu
from .._ops.walk import draw_seed
from .._runtime.arguments import as_vector
from .._runtime.errors import with_typed_errors
from .typed_graph import Tensors, TypedGraph

EdgeType = tuple[str, str, str]
_NAME = "neighbor_sample"


class _Sample(NamedTuple):
    """Lists with an item for each node type, or for each relation."""

    row: list[Tensor]
    col: list[Tensor]
    nodes: list[Tensor]
    edges: list[Tensor]
    node_counts: list[list[int]]
    edge_counts: list[list[int]]


def _numbered(names: Sequence[str], tensors: Mapping[str, Tensor | None] | None) -> tuple[Any, ...]:
    """The positions of the names that have a tensor, and those tensors."""
    given = {i: t for i, name in enumerate(names) if (t := (tensors or {}).get(name)) is not None}
    require_cpu(_NAME, list(given.values()))
    return list(given), [as_vector(t, "each time or weight") for t in given.values()]


def _summable(weight: Tensor) -> Tensor:
    return weight if weight.dtype == torch.float32 else weight.double()


@with_typed_errors
def _sample(
    graph: tuple[Any, ...],
    fanouts: list[int],
    given: tuple[Any, ...],
    csc: bool,
    replace: bool,
    directed: bool,
    disjoint: bool,
    strategy: str,
) -> _Sample:
    """`given` joins what `_numbered` makes of node, seed and edge times, and of the weights."""
    if not directed:
        raise ValueError(f"fastsparse::{_NAME}: for directed=False use torch_sparse's operator")
    if strategy not in ("uniform", "last"):
        raise ValueError(f"temporal_strategy is '{strategy}', but it must be 'uniform' or 'last'")
    *others, weights = given
    options = replace, disjoint, strategy == "last", draw_seed(torch.empty(0, device="cpu"))
    nodes, expanded, neighbor, edges, node_counts, edge_counts = torch.ops.fastsparse._sample_hops(
        *graph, fanouts, *others, list(map(_summable, weights)), *options
    )
    by_type, by_relation = node_counts.tolist(), edge_counts.tolist()
    return _Sample(
        *((neighbor, expanded) if csc else (expanded, neighbor)),
        nodes,
        edges,
        [by_type[i :: len(nodes)] for i in range(len(nodes))],
        [by_relation[i :: len(edges)] for i in range(len(edges))],
    )


def neighbor_sample(
    rowptr: Tensor,
    col: Tensor,
    seed: Tensor,
    num_neighbors: list[int],
    node_time: Tensor | None = None,
    edge_time: Tensor | None = None,
    seed_time: Tensor | None = None,
    edge_weight: Tensor | None = None,
    csc: bool = False,
    replace: bool = False,
    directed: bool = True,
    disjoint: bool = False,
    temporal_strategy: str = "uniform",
    return_edge_id: bool = True,
) -> tuple[Tensor, Tensor, Tensor, Tensor | None, list[int], list[int]]:
    """Samples up to `num_neighbors[hop]` neighbours of each new node, starting at seed (S,).

    Returns row and col (E,), the nodes (N,), the edges' positions (E,), and the numbers of nodes
    and of edges in each hop. With `disjoint`, the nodes are (N, 2): a seed's number, and a node.
    """
    rowptr, col, seed = as_vector(rowptr, "rowptr"), as_vector(col, "col"), as_vector(seed, "seed")
    require_cpu(_NAME, [rowptr, col, seed])
    graph = [rowptr], [col], [0, 0], [max(rowptr.numel() - 1, 0)], [seed]
    optional = node_time, seed_time, edge_time, edge_weight
    given = tuple(part for each in optional for part in _numbered([""], {"": each}))
    (row,), (col,), (nodes,), (edges,), (node_counts,), (edge_counts,) = _sample(
        graph, list(num_neighbors), given, csc, replace, directed, disjoint, temporal_strategy
    )
    return row, col, nodes, edges if return_edge_id else None, node_counts, edge_counts


def hetero_operator(
    node_types: list[str],
    edge_types: Sequence[EdgeType],
    rowptr_dict: Tensors,
    col_dict: Tensors,
    seed_dict: Tensors,
    num_neighbors_dict: dict[str, list[int]],
    node_time_dict: Tensors | None = None,
    edge_time_dict: Tensors | None = None,
    seed_time_dict: Tensors | None = None,
    edge_weight_dict: Tensors | None = None,
    csc: bool = False,
    replace: bool = False,
    directed: bool = True,
    disjoint: bool = False,
    temporal_strategy: str = "uniform",
    return_edge_id: bool = True,
) -> tuple[Any, ...]:
    """`neighbor_sample` with dictionaries. A relation's key is `source__relation__target`."""
    ends = {
        "__".join(each): (each[0], each[2]) if csc else (each[2], each[0]) for each in edge_types
    }
    rowptr_dict, col_dict, seed_dict = (
        {key: as_vector(ids, key) for key, ids in each.items()}
        for each in (rowptr_dict, col_dict, seed_dict)
    )
    absent = ends.keys() - rowptr_dict.keys()
    rowptr_dict = rowptr_dict | {
        key: torch.zeros(1, dtype=torch.int64, device="cpu") for key in absent
    }
    col_dict = col_dict | {key: rowptr_dict[key][:0] for key in absent}
    # Trees are numbered in the order of the types.
    types = sorted(node_types, key=lambda name: [*seed_dict, name].index(name))
    graph = TypedGraph(_NAME, types, ends, rowptr_dict, col_dict, seed_dict)
    relations, num_hops = graph.relations, max(map(len, num_neighbors_dict.values()), default=0)
    given = (
        *_numbered(types, node_time_dict),
        *_numbered(types, seed_time_dict),
        *_numbered(relations, edge_time_dict),
        *_numbered(relations, edge_weight_dict),
    )
    sizes = {name: times.numel() for name, times in (node_time_dict or {}).items()}
    fanouts = graph.by_hop(num_neighbors_dict, relations, num_hops)
    sample = _sample(
        graph.arguments(sizes), fanouts, given, csc, replace, directed, disjoint, temporal_strategy
    )

    def by_type(items: list[Any]) -> dict[str, Any]:
        return {name: items[types.index(name)] for name in node_types}

    def by_relation(items: list[Any]) -> dict[str, Any]:
        return dict(zip(relations, items, strict=True))

    return (
        by_relation(sample.row),
        by_relation(sample.col),
        by_type(sample.nodes),
        by_relation(sample.edges) if return_edge_id else None,
        by_type(sample.node_counts),
        by_relation(sample.edge_counts),
    )


def hetero_neighbor_sample(
    rowptr_dict: dict[EdgeType, Tensor],
    col_dict: dict[EdgeType, Tensor],
    seed_dict: Tensors,
    num_neighbors_dict: dict[EdgeType, list[int]],
    node_time_dict: Tensors | None = None,
    edge_time_dict: dict[EdgeType, Tensor] | None = None,
    seed_time_dict: Tensors | None = None,
    edge_weight_dict: dict[EdgeType, Tensor] | None = None,
    csc: bool = False,
    replace: bool = False,
    directed: bool = True,
    disjoint: bool = False,
    temporal_strategy: str = "uniform",
    return_edge_id: bool = True,
) -> tuple[Any, ...]:
    """`neighbor_sample` with dictionaries, keyed by node types and by triples."""
    edge_types = list(rowptr_dict)
    ends = (name for source, _, target in edge_types for name in (source, target))

    def joined(items: Mapping[EdgeType, Any] | None) -> dict[str, Any]:
        return {"__".join(key): item for key, item in (items or {}).items()}

    def split(items: Mapping[str, Any] | None) -> dict[EdgeType, Any] | None:
        return None if items is None else {key: items["__".join(key)] for key in edge_types}

    row, col, nodes, edges, node_counts, edge_counts = hetero_operator(
        list(dict.fromkeys([*ends, *seed_dict])),
        edge_types,
        joined(rowptr_dict),
        joined(col_dict),
        seed_dict,
        joined(num_neighbors_dict),
        node_time_dict,
        joined(edge_time_dict),
        seed_time_dict,
        joined(edge_weight_dict),
        *(csc, replace, directed, disjoint, temporal_strategy, return_edge_id),
    )
    return split(row), split(col), nodes, split(edges), node_counts, split(edge_counts)
