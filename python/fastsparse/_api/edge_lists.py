"""Matchings, walks and samples of a graph that is given as plain tensors."""

# Annotations are not postponed here, as TorchScript could then not read the unions.
import inspect
from typing import Any

import torch
from torch import Tensor

from .._ops import subsets
from .._ops.gather import take
from .._ops.indices import ind2ptr
from .._ops.matching import matching
from .._ops.sort import group_index, sort_entries
from .._ops.walk import biased_walk, draw_seed
from .._runtime.arguments import (
    as_vector,
    detached,
    index_vector,
    integer,
    require_tensor,
    size_from,
)
from .._runtime.torchscript import scripted_as
from . import functions


def _edge_list(row: Tensor, col: Tensor) -> tuple[Tensor, Tensor]:
    col = index_vector(col, "col", col)
    row = index_vector(row, "row", col)
    if row.numel() != col.numel():
        raise ValueError(f"row has {row.numel()} elements, but col has {col.numel()}")
    dtype = torch.promote_types(row.dtype, col.dtype)
    return row.to(dtype), col.to(dtype)


def _count_of_nodes(given: int | None, indices: list[Tensor]) -> int:
    if given is not None:
        return integer(given, "num_nodes")
    counts: list[Tensor] = []
    for index in indices:  # TorchScript has no filter in a comprehension
        if index.numel() > 0:
            counts.append(index.max().long() + 1)
    if len(counts) == 0:
        return 0
    return size_from(torch.stack(counts).max().clamp(min=0))


def graclus_cluster(
    row: Tensor, col: Tensor, weight: Tensor | None = None, num_nodes: int | None = None
) -> Tensor:
    """A random maximal matching of the symmetric graph with the edges (row, col), each (E,).

    Returns (num_nodes,): the lesser id of each pair, and its own for a single node. With weight
    (E,), a node takes its heaviest free neighbour. Loops and negative weights are never taken.
    """
    row, col = _edge_list(row, col)
    rowptr, order = group_index(row, _count_of_nodes(num_nodes, [row, col]))
    if weight is not None:
        require_tensor(weight, "weight")
        if weight.numel() != col.numel():
            raise ValueError(f"weight has {weight.numel()} elements, but col has {col.numel()}")
        weight = take(weight.detach().flatten(), order)
    return matching(rowptr, take(col, order), weight)


def walk_edge_list(
    row: Tensor,
    col: Tensor,
    start: Tensor,
    walk_length: int,
    p: float = 1,
    q: float = 1,
    coalesced: bool = True,
    num_nodes: int | None = None,
    return_edge_indices: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """The nodes (S, walk_length + 1) visited from start (S,) along the edges (row, col).

    After the first step, a return weighs 1 / p, a neighbour of the previous node 1, and any other
    node 1 / q. `coalesced` sorts the edges; without it, `row` must ascend. `return_edge_indices`
    adds (S, walk_length) positions in the sorted list, with -1 where a node has no edge.
    """
    row, col = _edge_list(row, col)
    start, length = index_vector(start, "start", col), integer(walk_length, "walk_length")
    size = _count_of_nodes(num_nodes, [row, col, start])
    if coalesced:
        row, col, _ = sort_entries(row, col, size, size)
    p, q = detached(p, "p"), detached(q, "q")
    nodes, edges = biased_walk(
        ind2ptr(row, size), col, size, start, length, p, q, coalesced, return_edge_indices
    )
    if return_edge_indices:
        return nodes, edges
    return nodes


@scripted_as(functions.random_walk)
def random_walk(*args: Any, **kwargs: Any) -> Any:
    """The nodes visited from each of start (S,), as (S, walk_length + 1). It has two forms:

    - `random_walk(src, start, walk_length, p=1, q=1)` walks a SparseTensor.
    - `random_walk(row, col, start, walk_length, p=1, q=1, coalesced=True, num_nodes=None,
      return_edge_indices=False)` walks a list of edges, as torch_cluster does.

    TorchScript compiles the first. There, take the second from `torch_cluster`.
    """
    first = args[0] if args else kwargs.get("row")
    is_list = isinstance(first, Tensor) and (len(args) + len(kwargs) > 3 or not args)
    return (walk_edge_list if is_list else functions.random_walk)(*args, **kwargs)


# For `help`, which can show only one form.
random_walk.__signature__ = inspect.signature(functions.random_walk)  # type: ignore[attr-defined]


def neighbor_sampler(start: Tensor, rowptr: Tensor, size: float) -> Tensor:
    """The positions of some edges of each of the rows start (S,), drawn without replacement.

    A `size` up to 1 is a share of a row's edges, rounded up. A larger one is a count.
    """
    rowptr, start = as_vector(rowptr, "rowptr"), as_vector(start, "start")
    rowptr, start = index_vector(rowptr, "rowptr", rowptr), index_vector(start, "start", rowptr)
    size = detached(size, "size")
    if not size >= 0:
        raise ValueError(f"size is {size}, but it must be at least 0")
    return subsets.sample_edges(rowptr, start, size, draw_seed(rowptr))
