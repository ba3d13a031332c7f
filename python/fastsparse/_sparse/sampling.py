"""Random walks, neighbour samples and subgraphs of a matrix.

This holds for the sampling methods of `SparseTensor`, for the functions below, and for the samplers
of the alias packages. PyG's Neighbor, LinkNeighbor, HGT, ShaDow, GraphSAINT and Cluster loaders run
on them.

- A node's neighbours are the columns in its row. Values follow their entries, and keep their
  gradients.
- Each call takes one number from torch's generator, so `torch.manual_seed` reproduces it for any
  number of threads. No state outlives a call, so forked and spawned `DataLoader` workers draw
  independent samples.
- `random_walk`, `sample`, `graclus_cluster` and `neighbor_sampler` also have CUDA kernels.
  `partition`, `reverse_cuthill_mckee` and `reorder` copy the pattern to the CPU. The others need
  CPU tensors.
- `random_walk` and `sample` use torch's threads, and so do the neighbour samplers except to number
  the nodes. The other samplers use one; scale them with `num_workers`.
- Indices are int32 or int64, and samples are int64. A bad index raises `IndexError` when it is
  read, and a bad pointer `ValueError`.
- A fan-out with replacement whose sample cannot fit in memory raises `torch.OutOfMemoryError` at
  once. A sample may hold about 2^29 nodes of a type, and an ego network may take 2^26 draws.
"""

from __future__ import annotations

import torch
from torch import Tensor

from .._ops import sampling, walk
from .._ops.indices import checked_index
from .._runtime.arguments import (
    detached,
    from_numpy,
    integer,
    require_tensor,
    require_tensor_or_none,
)
from .._runtime.modes import can_read, is_recording
from .build import from_coo, from_csr
from .matrix import Matrix
from .values import values_at


def random_walk(matrix: Matrix, start: Tensor, walk_length: int, p: float, q: float) -> Tensor:
    """Row i lists the nodes visited from start[i]. A walk stays at a node without neighbours."""
    start = from_numpy(start)
    require_tensor(start, "start")
    walk_length = integer(walk_length, "walk_length")
    rowptr, num_cols = matrix.plan.rowptr(), matrix.plan.sizes[1]
    col, start, p, q = (
        matrix.plan.col,
        start.to(rowptr.device),
        detached(p, "p"),
        detached(q, "q"),
    )
    nodes = walk.biased_walk(rowptr, col, num_cols, start, walk_length, p, q, False, False)[0]
    if is_recording() or matrix.plan.sizes[0] > num_cols:
        # A walk cannot stay at a row that is not also a column.
        steps = nodes[:, 1:]
        if steps.is_cpu and can_read(steps) and bool((steps >= num_cols).any()):
            raise IndexError(
                f"row {int(steps.max())} has no entry to draw, and cannot stand for itself among "
                f"{num_cols} columns; leave out the empty rows"
            )
        nodes = torch.cat([nodes[:, :1], checked_index(steps, num_cols)], 1)
    return nodes


def sample(matrix: Matrix, num_neighbors: int, subset: Tensor | None) -> Tensor:
    """Draws with replacement from each row. An empty row gives its own index, as in a walk."""
    if subset is not None:
        subset = from_numpy(subset)
    require_tensor_or_none(subset, "subset")
    if integer(num_neighbors, "num_neighbors") < 0:
        raise ValueError(f"num_neighbors is {num_neighbors}, but it cannot be negative")
    if subset is None:
        subset = torch.arange(matrix.plan.sizes[0], device=matrix.plan.col.device)
    subset = _positions(subset, matrix)
    starts = subset.reshape(-1, 1).expand(-1, num_neighbors).reshape(-1)
    steps = random_walk(matrix, starts, 1, 1.0, 1.0)
    return steps[:, 1].contiguous().view(subset.numel(), num_neighbors)


def sample_adj(
    matrix: Matrix, subset: Tensor, num_neighbors: int, replace: bool
) -> tuple[Matrix, Tensor]:
    """One row for each of `subset`, and the node that each column stands for."""
    subset = from_numpy(subset)
    require_tensor(subset, "subset")
    rowptr, col, n_id, e_id = sampling.sample_adj(
        matrix.plan.rowptr(),
        matrix.plan.col,
        matrix.plan.sizes[1],
        subset,
        integer(num_neighbors, "num_neighbors"),
        replace,
    )
    return from_csr(rowptr, col, values_at(matrix, e_id), (subset.numel(), n_id.numel())), n_id


def saint_subgraph(matrix: Matrix, node_idx: Tensor) -> tuple[Matrix, Tensor]:
    """The subgraph among `node_idx`, and the entry that each of its entries came from."""
    node_idx = from_numpy(node_idx)
    require_tensor(node_idx, "node_idx")
    row, col, e_id = sampling.induced_subgraph(
        matrix.plan.rowptr(), matrix.plan.col, matrix.plan.sizes[1], node_idx
    )
    size = node_idx.numel()
    # Columns are positions in `node_idx`, so they ascend only if it does.
    entries = from_coo(row, col, e_id, (size, size), False)
    sources = entries.value
    assert sources is not None
    return entries.with_value(values_at(matrix, sources)), sources


def _positions(subset: Tensor, matrix: Matrix) -> Tensor:
    if subset.dtype != torch.bool:
        return subset
    if subset.dim() != 1 or subset.numel() != matrix.plan.sizes[0]:
        raise ValueError(
            f"subset is a mask of shape {list(subset.shape)}, "
            f"but there are {matrix.plan.sizes[0]} rows"
        )
    return subset.nonzero().squeeze(1)
