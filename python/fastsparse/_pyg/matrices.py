"""PyG adds loops to an `adj_t` on each call. These give it the same pattern every time."""

import torch
from torch_geometric.nn.conv.gcn_conv import gcn_norm

from ..tensor import SparseTensor
from .remembered import Remembered, remember


def remember_matrix(adj_t: SparseTensor) -> Remembered:
    plan = adj_t.storage._matrix.plan
    return remember(plan.col, plan.rowptr())


def _pattern_with_loops(adj_t: SparseTensor, known: Remembered) -> SparseTensor:
    key = "with loops", adj_t.sparse_sizes(), adj_t.storage.col().dtype
    return known.derived(key, lambda: adj_t.set_value(None, "coo").set_diag())


def with_loops(adj_t: SparseTensor) -> SparseTensor:
    """The pattern of `adj_t.set_diag()`."""
    return _pattern_with_loops(adj_t, remember_matrix(adj_t))


def normalized(
    adj_t: SparseTensor, improved: bool, add_loops: bool, dtype: torch.dtype
) -> SparseTensor:
    """`gcn_norm(adj_t)`."""

    def values() -> torch.Tensor:
        return gcn_norm(adj_t, None, None, improved, add_loops, dtype=dtype).storage.value()

    known = remember_matrix(adj_t)
    key = "gcn", adj_t.sparse_sizes(), improved, add_loops, dtype
    value = values() if adj_t.has_value() else known.derived(key, values)
    return (_pattern_with_loops(adj_t, known) if add_loops else adj_t).set_value(value, "coo")
