"""Multiplies each edge's features by its own blend of the kernel's matrices."""

from __future__ import annotations

import torch
from torch import Tensor

from ..._ops.spline_product import spline_product
from ..._ops.spmm import spmm_sum
from .checks import check_weight, columns, in_range, require_index, require_layout


def blended_products(x: Tensor, weight: Tensor, basis: Tensor, weight_index: Tensor) -> Tensor:
    """For checked operands of one dtype."""
    if x.size(1) != 1:
        return spline_product(weight_index, weight.size(0), x, weight, basis, None)
    # Each matrix is a single row, so the terms are the entries of a sparse product.
    rowptr = torch.arange(x.size(0) + 1, device=x.device) * basis.size(1)
    return spmm_sum(rowptr, weight_index.flatten(), (basis * x).flatten(), weight.squeeze(1), None)


def spline_weighting(x: Tensor, weight: Tensor, basis: Tensor, weight_index: Tensor) -> Tensor:
    """Row e of the result (E, O) sums `basis[e, s] * x[e] @ weight[weight_index[e, s]]` over s.

    x is (E, I) and weight (K, I, O). basis and weight_index (E, S) come from `spline_basis`.

    >>> weight, basis = torch.tensor([[[1.0]], [[3.0]]]), torch.tensor([[0.75, 0.25]])
    >>> spline_weighting(torch.tensor([[2.0]]), weight, basis, torch.tensor([[0, 1]]))
    tensor([[3.]])
    """
    x, basis = columns(x, "x", "[E, I]"), columns(basis, "basis", "[E, S]")
    check_weight(weight, x)
    require_index(weight_index, "weight_index")
    require_layout(basis, "basis", [x.size(0), basis.size(1)], x.device)
    require_layout(weight_index, "weight_index", list(basis.shape), x.device)
    weight_index = in_range(weight_index, "weight_index", weight.size(0))
    dtype = torch.promote_types(torch.promote_types(x.dtype, weight.dtype), basis.dtype)
    wide = torch.promote_types(dtype, torch.float32)
    return blended_products(x.to(wide), weight.to(wide), basis.to(wide), weight_index).to(dtype)
