"""Functions with the arguments and results of torch_sparse's sampling operators.

torch_sparse's samplers
-----------------------

After `import torch_sparse`, these are in `torch.ops.torch_sparse` with their original arguments, as
are `sample_adj`, `random_walk`, `saint_subgraph`, `partition`, `partition2` and `mt_partition`.

- `neighbor_sample` and `hetero_neighbor_sample` take up to a given number of neighbours of each new
  node, hop by hop. With `directed=False` they return every edge between the nodes found.
- `hetero_temporal_neighbor_sample` does so with a separate tree for each seed, in which no node's
  time is later than the seed's. Rows may be in any order. A long row is read only if few of its
  entries are in time or all are asked for, and then once in a hop.
- `hgt_sample` takes a given number of nodes of each type in a hop, in proportion to their squared
  budget. It looks at no more than 50 neighbours of a node.
- `ego_k_hop_sample_adj` gives one subgraph around each seed, as the blocks of a block-diagonal
  matrix.
- `relabel` and `relabel_one_hop` renumber nodes in order of appearance, seeds first.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from .._ops import sampling, walk
from .._ops.gather import take
from .._ops.sampling import require_cpu
from .._ops.walk import draw_seed
from .._runtime.errors import with_typed_errors
from .._sparse import metis
from .._sparse.build import from_parts
from .typed_graph import UNBOUNDED, Tensors, TypedGraph, TypedSample


def random_walk(rowptr: Tensor, col: Tensor, start: Tensor, walk_length: int) -> Tensor:
    return walk.random_walk(rowptr, col, max(rowptr.numel() - 1, 0), start, walk_length)


def saint_subgraph(
    idx: Tensor, rowptr: Tensor, row: Tensor, col: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Returns row, col and e_id."""
    return sampling.induced_subgraph(rowptr, col, max(rowptr.numel() - 1, 0), idx)


def sample_adj(
    rowptr: Tensor, col: Tensor, idx: Tensor, num_neighbors: int, replace: bool
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Returns rowptr, col, n_id and e_id."""
    return sampling.sample_adj(rowptr, col, UNBOUNDED, idx, num_neighbors, replace)


@with_typed_errors
def ego_k_hop_sample_adj(
    rowptr: Tensor, col: Tensor, idx: Tensor, depth: int, num_neighbors: int, replace: bool
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor]:
    """Returns rowptr, col, n_id, e_id, the pointers of the blocks, and the place of each root."""
    require_cpu("ego_k_hop_sample_adj", [rowptr, col, idx])
    return torch.ops.fastsparse._sample_ego_networks(
        rowptr, col, idx, depth, num_neighbors, replace, draw_seed(col)
    )


@with_typed_errors
def neighbor_sample(
    colptr: Tensor,
    row: Tensor,
    input_node: Tensor,
    num_neighbors: list[int],
    replace: bool,
    directed: bool,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Returns the nodes, and the source, target and number of each edge."""
    require_cpu("neighbor_sample", [colptr, row, input_node])
    graph = [colptr], [row], [0, 0], [max(colptr.numel() - 1, 0)], [input_node]
    (node,), (target,), (source,), (edge,) = torch.ops.fastsparse._sample_neighbors(
        *graph, num_neighbors, [], [], replace, not directed, draw_seed(row)
    )
    return node, source, target, edge


def hetero_neighbor_sample(
    node_types: list[str],
    edge_types: Sequence[tuple[str, str, str]],
    colptr: Tensors,
    row: Tensors,
    input_node: Tensors,
    num_neighbors: dict[str, list[int]],
    num_hops: int,
    replace: bool,
    directed: bool,
) -> TypedSample:
    graph = _graph_of(node_types, edge_types, colptr, row, input_node, num_neighbors)
    return _sample_typed(graph, num_neighbors, {}, num_hops, replace, directed)


def hetero_temporal_neighbor_sample(
    node_types: list[str],
    edge_types: Sequence[tuple[str, str, str]],
    colptr: Tensors,
    row: Tensors,
    input_node: Tensors,
    num_neighbors: dict[str, list[int]],
    node_time: Tensors,
    num_hops: int,
    replace: bool,
    directed: bool,
) -> TypedSample:
    graph = _graph_of(node_types, edge_types, colptr, row, input_node, num_neighbors)
    for name, nodes in input_node.items():
        if nodes.numel() > 0:
            graph.look_up(node_time, "node_time", name)
    require_cpu("neighbor_sample", list(node_time.values()))
    return _sample_typed(graph, num_neighbors, node_time, num_hops, replace, directed)


def _graph_of(
    node_types: list[str],
    edge_types: Sequence[tuple[str, str, str]],
    colptr: Tensors,
    row: Tensors,
    input_node: Tensors,
    num_neighbors: dict[str, list[int]],
) -> TypedGraph:
    known = {"__".join(edge_type): (edge_type[0], edge_type[2]) for edge_type in edge_types}
    if unknown := sorted({*colptr, *num_neighbors} - known.keys()):
        raise ValueError(f"fastsparse::neighbor_sample: {unknown} are not among the edge types")
    # Sorted, so that the order in which a dictionary was filled does not change the sample.
    ends = {name: known[name] for name in sorted(colptr)}
    return TypedGraph("neighbor_sample", node_types, ends, colptr, row, input_node)


@with_typed_errors
def _sample_typed(
    graph: TypedGraph,
    num_neighbors: dict[str, list[int]],
    node_time: Tensors,
    num_hops: int,
    replace: bool,
    directed: bool,
) -> TypedSample:
    sample = torch.ops.fastsparse._sample_neighbors(
        *graph.arguments({name: times.numel() for name, times in node_time.items()}),
        graph.by_hop(num_neighbors, graph.relations, num_hops),
        [graph.number_of(name) for name in node_time],
        list(node_time.values()),
        replace,
        not directed,
        graph.draw_seed(),
    )
    return graph.named(sample)


@with_typed_errors
def hgt_sample(
    colptr: Tensors,
    row: Tensors,
    input_node: Tensors,
    num_samples: dict[str, list[int]],
    num_hops: int,
) -> TypedSample:
    """Leaves out the node types of which nothing was sampled."""
    ends = {name: _ends_of(name) for name in sorted(colptr)}
    node_types = sorted({*num_samples, *input_node}.union(*ends.values()))
    graph = TypedGraph("hgt_sample", node_types, ends, colptr, row, input_node)
    counts = graph.by_hop(num_samples, node_types, num_hops)
    sample = torch.ops.fastsparse._sample_by_budget(*graph.arguments({}), counts, graph.draw_seed())
    nodes, source, target, edge = graph.named(sample)
    return {name: ids for name, ids in nodes.items() if ids.numel() > 0}, source, target, edge


def _ends_of(relation: str) -> tuple[str, str]:
    parts = relation.split("__")
    if len(parts) < 3:
        raise ValueError(f"fastsparse::hgt_sample: '{relation}' is not 'source__relation__target'")
    return parts[0], parts[-1]


@with_typed_errors
def relabel(col: Tensor, idx: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the new col and n_id."""
    require_cpu("relabel", [col, idx])
    return torch.ops.fastsparse._relabel(col, idx)


@with_typed_errors
def relabel_one_hop(
    rowptr: Tensor, col: Tensor, value: Tensor | None, idx: Tensor, bipartite: bool
) -> tuple[Tensor, Tensor, Tensor | None, Tensor]:
    """Returns rowptr, col, value and n_id. Unless `bipartite`, empty rows make it square."""
    require_cpu("relabel_one_hop", [rowptr, col, idx])
    rowptr, col, n_id, e_id = torch.ops.fastsparse._relabel_one_hop(rowptr, col, UNBOUNDED, idx)
    if not bipartite:
        rowptr = torch.cat([rowptr, rowptr[-1:].expand(n_id.numel() - idx.numel())])
    return rowptr, col, None if value is None else take(value, e_id), n_id


def partition(
    rowptr: Tensor, col: Tensor, value: Tensor | None, num_parts: int, recursive: bool
) -> Tensor:
    """Returns the part of each node."""
    return partition2(rowptr, col, value, None, num_parts, recursive)


def partition2(
    rowptr: Tensor,
    col: Tensor,
    value: Tensor | None,
    node_weight: Tensor | None,
    num_parts: int,
    recursive: bool,
) -> Tensor:
    size = max(rowptr.numel() - 1, 0)
    graph = from_parts(None, rowptr, col, value, (size, size), is_sorted=True, trust_data=False)
    return metis.assign_parts(graph, node_weight, num_parts, recursive)


def mt_partition(
    rowptr: Tensor,
    col: Tensor,
    value: Tensor | None,
    node_weight: Tensor | None,
    num_parts: int,
    recursive: bool,
    num_workers: int,
) -> Tensor:
    """The same as `partition2`: METIS has one thread."""
    return partition2(rowptr, col, value, node_weight, num_parts, recursive)
