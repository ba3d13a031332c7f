"""Samples, partitions and orderings of a storage."""

from __future__ import annotations

import torch
from torch import Tensor

from .._ops import walk
from .._ops.calls import group_index, take
from .._sparse import properties
from .._sparse.build import from_coo, from_csr
from .._sparse.scipy import to_scipy
from .._sparse.selection import permute
from .._sparse.transpose import to_symmetric
from ..storage import SparseStorage
from . import calls, metis


def random_walk(storage: SparseStorage, start: Tensor, walk_length: int) -> Tensor:
    """Row i lists the nodes visited from start[i]. A walk stays at a node without neighbours."""
    rowptr, num_cols = storage._row_pointers(), storage._sparse_sizes[1]
    return walk.random_walk(rowptr, storage._col, num_cols, start.to(rowptr.device), walk_length)


def sample(storage: SparseStorage, num_neighbors: int, subset: Tensor | None) -> Tensor:
    """Draws with replacement from each row. An empty row gives its own index."""
    if num_neighbors < 0:
        raise ValueError(f"num_neighbors is {num_neighbors}, but it cannot be negative")
    if subset is None:
        subset = torch.arange(storage._sparse_sizes[0], device=storage._col.device)
    subset = _positions(subset, storage)
    steps = random_walk(storage, subset.reshape(-1, 1).expand(-1, num_neighbors).reshape(-1), 1)
    return steps[:, 1].contiguous().view(subset.numel(), num_neighbors)


def sample_adj(
    storage: SparseStorage, subset: Tensor, num_neighbors: int, replace: bool
) -> tuple[SparseStorage, Tensor]:
    """One row for each of `subset`, and the node that each column stands for."""
    rowptr, col, n_id, e_id = calls.sample_adj(
        storage._row_pointers(),
        storage._col,
        storage._sparse_sizes[1],
        subset,
        num_neighbors,
        replace,
    )
    return from_csr(rowptr, col, _values_at(storage, e_id), (subset.numel(), n_id.numel())), n_id


def saint_subgraph(storage: SparseStorage, node_idx: Tensor) -> tuple[SparseStorage, Tensor]:
    """The subgraph among `node_idx`, and the entry that each of its entries came from."""
    row, col, e_id = calls.induced_subgraph(
        storage._row_pointers(), storage._col, storage._sparse_sizes[1], node_idx
    )
    size = node_idx.numel()
    return from_coo(row, col, _values_at(storage, e_id), (size, size), True), e_id


def _positions(subset: Tensor, storage: SparseStorage) -> Tensor:
    if subset.dtype != torch.bool:
        return subset
    if subset.dim() != 1 or subset.numel() != storage._sparse_sizes[0]:
        raise ValueError(
            f"subset is a mask of shape {list(subset.shape)}, "
            f"but there are {storage._sparse_sizes[0]} rows"
        )
    return subset.nonzero().squeeze(1)


def _values_at(storage: SparseStorage, entries: Tensor) -> Tensor | None:
    value = storage._value
    return None if value is None else take(value, entries)


def partition(
    storage: SparseStorage,
    num_parts: int,
    recursive: bool,
    weighted: bool,
    node_weight: Tensor | None,
    balance_edge: bool,
) -> tuple[SparseStorage, Tensor, Tensor]:
    """The matrix ordered by part, the pointers of the parts, and the old index of each node."""
    if balance_edge:
        if node_weight is not None:
            raise ValueError(
                "balance_edge weighs each node by its degree, so it excludes node_weight"
            )
        node_weight = storage.colcount()
    graph = storage if weighted else storage.set_value(None, "coo")
    parts = metis.assign_parts(
        graph, None if node_weight is None else node_weight.reshape(-1), num_parts, recursive
    )
    partptr, perm = group_index(parts, num_parts)
    return permute(storage, perm), partptr, perm


def _narrow_band_order(symmetric: SparseStorage) -> Tensor:
    from scipy.sparse import csgraph

    pattern = to_scipy(symmetric.set_value(None, "coo"), "csr", None)
    is_empty = symmetric._sparse_sizes[0] == 0
    order = [] if is_empty else csgraph.reverse_cuthill_mckee(pattern, symmetric_mode=True).copy()
    return torch.as_tensor(order, dtype=torch.int64, device=symmetric._col.device)


def reverse_cuthill_mckee(
    storage: SparseStorage, is_symmetric: bool | None
) -> tuple[SparseStorage, Tensor]:
    """The symmetrised matrix in an order of small bandwidth, and the old index of each node."""
    if is_symmetric is None:
        is_symmetric = properties.is_symmetric(storage)
    if not is_symmetric:
        storage = to_symmetric(storage, "sum")
    if storage._sparse_sizes[0] != storage._sparse_sizes[1]:
        raise ValueError(f"a matrix of size {list(storage._sparse_sizes)} is not symmetric")
    perm = _narrow_band_order(storage)
    return permute(storage, perm), perm


def reorder(storage: SparseStorage) -> tuple[SparseStorage, Tensor]:
    """The same graph with neighbours numbered alike, and the old index of each node."""
    if storage._sparse_sizes[0] != storage._sparse_sizes[1]:
        raise ValueError(f"reorder needs a square matrix, not {list(storage._sparse_sizes)}")
    pattern = storage.set_value(None, "coo")
    is_symmetric = properties.is_symmetric(pattern)
    perm = _narrow_band_order(pattern if is_symmetric else to_symmetric(pattern, "sum"))
    return permute(storage, perm), perm
