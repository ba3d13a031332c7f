"""The normalised adjacency of a graph convolution."""

from __future__ import annotations

import torch

from .arithmetic import at_entries
from .diagonal import fill_diag
from .matrix import Matrix
from .reduce import reduction


def gcn_norm(
    matrix: Matrix, improved: bool, add_self_loops: bool, dtype: torch.dtype | None
) -> Matrix:
    if matrix.plan.sizes[0] != matrix.plan.sizes[1]:
        raise ValueError(f"gcn_norm needs a square matrix, not {list(matrix.plan.sizes)}")
    value = matrix.value
    if value is None:
        value = torch.ones_like(matrix.plan.col, dtype=torch.float32)
    if value.dim() != 1:
        raise ValueError(
            f"gcn_norm needs one value per entry, not values of shape {list(value.shape)}"
        )
    if dtype is None:
        dtype = value.dtype if value.is_floating_point() or value.is_complex() else torch.float32
    # A hub's degree does not fit in half precision.
    matrix = matrix.with_value(value.to(torch.promote_types(dtype, torch.float32)))
    if add_self_loops:
        matrix = fill_diag(matrix, 2.0 if improved else 1.0, 0)
    degree = reduction(matrix, 1, "sum")
    is_isolated = degree == 0
    scale = degree.masked_fill(is_isolated, 1).rsqrt().masked_fill(is_isolated, 0)
    weights = matrix.value
    assert weights is not None
    weights = weights * at_entries(matrix, scale.unsqueeze(1))
    return matrix.with_value((weights * at_entries(matrix, scale.unsqueeze(0))).to(dtype))
