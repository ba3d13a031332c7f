"""PyG adds loops to an `adj_t` on each call. These give it the same plan every time."""

import torch
from torch_geometric.nn.conv.gcn_conv import gcn_norm

from .._runtime.modes import public_copy
from .._sparse.diagonal import set_diag
from .._sparse.matrix import Matrix
from ..tensor import SparseTensor


def _with_loops(matrix: Matrix) -> Matrix:
    return matrix.plan.derived("with loops", lambda: set_diag(matrix.with_value(None), None, 0))


def with_loops(adj_t: SparseTensor) -> SparseTensor:
    """The pattern of `adj_t.set_diag()`."""
    return SparseTensor._of(_with_loops(adj_t.storage._matrix))


def normalized(
    adj_t: SparseTensor, improved: bool, add_loops: bool, dtype: torch.dtype
) -> SparseTensor:
    """`gcn_norm(adj_t)`."""

    def values() -> torch.Tensor:
        out = gcn_norm(adj_t, None, None, improved, add_loops, dtype=dtype)
        if add_loops and not torch.is_inference_mode_enabled():  # its pattern can be the kept one
            matrix.plan.derived("with loops", lambda: out.storage._matrix.with_value(None))
        return out.storage.value()

    matrix, key = adj_t.storage._matrix, ("gcn", improved, add_loops, dtype)
    value = values() if adj_t.has_value() else public_copy(matrix.plan.derived(key, values))
    return SparseTensor._of((_with_loops(matrix) if add_loops else matrix).with_value(value))
