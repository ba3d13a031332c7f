"""The whole convolution."""

from __future__ import annotations

import torch
from torch import Tensor

from ..._ops.gather import scatter_sum, take
from ..._ops.sort import group_index
from ..._ops.spmm import spmm_sum
from ..._runtime.arguments import index_pair, require_tensor_or_none
from .basis import spline_basis
from .checks import check_weight, columns, in_range, require_index, require_layout
from .weighting import blended_products


def _suits_table(num_nodes: int, num_edges: int, support: int, weight: Tensor) -> bool:
    """Whether multiplying every node by every matrix wastes few products and little memory."""
    num_rows, num_in, num_out = num_nodes * weight.size(0), weight.size(1), weight.size(2)
    is_small = num_rows * num_out <= 4 * num_edges * (num_in + num_out)
    return num_in > 1 and is_small and num_rows <= 4 * num_edges * support


def _through_table(
    x: Tensor, weight: Tensor, basis: Tensor, weight_index: Tensor, ptr: Tensor, source: Tensor
) -> Tensor:
    """One dense product gives a row for each node and matrix, and one sparse product sums them."""
    table = torch.mm(x, weight.transpose(0, 1).flatten(1)).to(x.dtype)  # also under autocast
    table = table.view(x.size(0) * weight.size(0), weight.size(2))
    rows = weight_index + source.unsqueeze(1) * weight.size(0)
    return spmm_sum(ptr * basis.size(1), rows.flatten(), basis.flatten(), table, None)


def spline_conv(
    x: Tensor,
    edge_index: Tensor,
    pseudo: Tensor,
    weight: Tensor,
    kernel_size: Tensor,
    is_open_spline: Tensor,
    degree: int = 1,
    norm: bool = True,
    root_weight: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    """Convolves x (N, I) with the B-spline kernel weight (K, I, O), and returns (N, O).

    An edge carries features from row 1 of edge_index (2, E) to row 0, through the kernel's value at
    its coordinates in pseudo (E, D); see `spline_basis`. `norm` divides by a node's number of
    edges. Then `x @ root_weight`, for root_weight (I, O), and bias (O,) are added.
    """
    x, pseudo = columns(x, "x", "[N, I]"), columns(pseudo, "pseudo", "[E, D]")
    check_weight(weight, x)
    require_tensor_or_none(root_weight, "root_weight")
    require_tensor_or_none(bias, "bias")
    target, source = index_pair(edge_index, "edge_index")
    require_index(target, "edge_index")
    require_layout(pseudo, "pseudo", [target.numel(), pseudo.size(1)], x.device)
    dtype = torch.promote_types(torch.promote_types(x.dtype, weight.dtype), pseudo.dtype)
    wide, num_nodes = torch.promote_types(dtype, torch.float32), x.size(0)

    ptr, order = group_index(in_range(target, "edge_index", num_nodes), num_nodes)
    source, pseudo = take(in_range(source, "edge_index", num_nodes), order), take(pseudo, order)
    basis, weight_index = spline_basis(pseudo.to(wide), kernel_size, is_open_spline, degree)
    weight_index = in_range(weight_index, "the matrix that kernel_size calls for", weight.size(0))
    if _suits_table(num_nodes, order.numel(), basis.size(1), weight):
        out = _through_table(x.to(wide), weight.to(wide), basis, weight_index, ptr, source)
    else:
        messages = blended_products(take(x.to(wide), source), weight.to(wide), basis, weight_index)
        out = scatter_sum(messages, 0, num_nodes, None, ptr, None)

    if norm:
        out = out / ptr.diff().clamp(min=1).unsqueeze(1)
    out = out.to(dtype)
    if root_weight is not None:
        out = out + x @ root_weight
    return out if bias is None else out + bias.type_as(out)
