"""The normalised adjacency of a graph convolution."""

from __future__ import annotations

import torch

from ..storage import SparseStorage
from .arithmetic import at_entries
from .diagonal import fill_diag
from .reduce import reduction


def gcn_norm(
    storage: SparseStorage, improved: bool, add_self_loops: bool, dtype: torch.dtype | None
) -> SparseStorage:
    if storage._sparse_sizes[0] != storage._sparse_sizes[1]:
        raise ValueError(f"gcn_norm needs a square matrix, not {list(storage._sparse_sizes)}")
    value = storage._value
    if value is None:
        value = torch.ones_like(storage._col, dtype=torch.float32)
    if value.dim() != 1:
        raise ValueError(
            f"gcn_norm needs one value per entry, not values of shape {list(value.shape)}"
        )
    if dtype is None:
        dtype = value.dtype if value.is_floating_point() else torch.float32
    # A hub's degree does not fit in half precision.
    storage = storage.set_value(value.to(torch.promote_types(dtype, torch.float32)), "coo")
    if add_self_loops:
        storage = fill_diag(storage, 2.0 if improved else 1.0, 0)
    degree = reduction(storage, 1, "sum")
    is_isolated = degree == 0
    scale = degree.masked_fill(is_isolated, 1).rsqrt().masked_fill(is_isolated, 0)
    weights = storage._value
    assert weights is not None
    weights = weights * at_entries(storage, scale.unsqueeze(1))
    return storage.set_value_((weights * at_entries(storage, scale.unsqueeze(0))).to(dtype), "coo")
