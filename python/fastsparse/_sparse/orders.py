"""A matrix renumbered by METIS part, or for a narrow band."""

from __future__ import annotations

import torch
from torch import Tensor

from .._ops.sort import group_index
from .._runtime.arguments import require_tensor_or_none
from . import metis, properties
from .matrix import Matrix
from .scipy import to_scipy
from .selection import permute
from .transpose import to_symmetric


def partition(
    matrix: Matrix,
    num_parts: int,
    recursive: bool,
    weighted: bool,
    node_weight: Tensor | None,
    balance_edge: bool,
) -> tuple[Matrix, Tensor, Tensor]:
    """The matrix ordered by part, the pointers of the parts, and the old index of each node."""
    require_tensor_or_none(node_weight, "node_weight")
    if balance_edge:
        if node_weight is not None:
            raise ValueError(
                "balance_edge weighs each node by its degree, so it excludes node_weight"
            )
        node_weight = matrix.plan.colcount()
    graph = matrix if weighted else matrix.with_value(None)
    parts = metis.assign_parts(
        graph, None if node_weight is None else node_weight.reshape(-1), num_parts, recursive
    )
    partptr, perm = group_index(parts, num_parts)
    return permute(matrix, perm), partptr, perm


def _narrow_band_order(symmetric: Matrix) -> Tensor:
    from scipy.sparse import csgraph

    plan = to_scipy(symmetric.with_value(None), "csr", None)
    is_empty = symmetric.plan.sizes[0] == 0
    order = [] if is_empty else csgraph.reverse_cuthill_mckee(plan, symmetric_mode=True).copy()
    return torch.as_tensor(order, dtype=torch.int64, device=symmetric.plan.col.device)


def reverse_cuthill_mckee(matrix: Matrix, is_symmetric: bool | None) -> tuple[Matrix, Tensor]:
    """The symmetrised matrix in an order of small bandwidth, and the old index of each node."""
    if is_symmetric is None:
        is_symmetric = properties.is_symmetric(matrix)
    if not is_symmetric:
        matrix = to_symmetric(matrix, "sum")
    if matrix.plan.sizes[0] != matrix.plan.sizes[1]:
        raise ValueError(f"a matrix of size {list(matrix.plan.sizes)} is not symmetric")
    perm = _narrow_band_order(matrix)
    return permute(matrix, perm), perm


def reorder(matrix: Matrix) -> tuple[Matrix, Tensor]:
    """The same graph with neighbours numbered alike, and the old index of each node."""
    if matrix.plan.sizes[0] != matrix.plan.sizes[1]:
        raise ValueError(f"reorder needs a square matrix, not {list(matrix.plan.sizes)}")
    plan = matrix.with_value(None)
    is_symmetric = properties.is_symmetric(plan)
    perm = _narrow_band_order(plan if is_symmetric else to_symmetric(plan, "sum"))
    return permute(matrix, perm), perm
