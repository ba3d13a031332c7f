"""Reduces each row's messages: the features of a source, combined with those of its edge.

`x` is (N, F) and `edge_attr` (E, F), of one floating dtype. Weights are in the pattern's order.
"""

from __future__ import annotations

import torch
from torch import Tensor

from .._ops.gather import take
from .._ops.gspmm import message_argmax
from .._ops.indices import checked_index
from .._ops.spmm import spmm_mean, spmm_sum
from .edges import Edges, gspmm


def sum_sources(edges: Edges, x: Tensor, weights: Tensor | None, mean: bool) -> Tensor:
    """Without edge features. Here `x` may have batch axes, and `weights` has its dtype."""
    plan = edges.plan
    if mean:
        return spmm_mean(plan.rowptr(), plan.col, weights, x, plan.cache())
    return spmm_sum(plan.rowptr(), plan.col, weights, x, plan.cache())


def sum_messages(
    edges: Edges,
    x: Tensor,
    edge_attr: Tensor,
    weights: Tensor | None,
    multiplies: bool,
    relu: bool,
    mean: bool,
) -> Tensor:
    wide = torch.promote_types(x.dtype, torch.float32)
    if mean:  # as weights, since a 16-bit sum could overflow before the division
        shares = edges.of_rows(edges.plan.rowcount().to(wide).reciprocal())
        weights = shares if weights is None else shares * weights
    if weights is not None:
        weights = weights.to(wide).unsqueeze(1)
    x, edge_attr = x.unsqueeze(1), edge_attr.unsqueeze(1)
    if multiplies and relu:
        z_column, z_edge = x.detach(), edge_attr.detach()
        out = gspmm(edges, "row", None, x, edge_attr, weights, None, z_column, z_edge, 0.0, True)
    elif multiplies:
        out = gspmm(edges, "row", column=x, edge=edge_attr, weights=weights)
    elif relu:
        out = gspmm(edges, "row", weights=weights, z_column=x, z_edge=edge_attr)
    else:  # in two parts, whose gradients read neither operand
        of_sources = gspmm(edges, "row", column=x, weights=weights)
        out = of_sources + gspmm(edges, "row", edge=edge_attr, weights=weights)
    return out.squeeze(1)


def extreme_messages(
    edges: Edges, x: Tensor, edge_attr: Tensor, multiplies: bool, largest: bool
) -> Tensor:
    """Finds the argmax, and then computes only the messages there."""
    plan, order, width = edges.plan, edges.order, x.size(1)
    if plan.nnz() == 0:
        return sum_messages(edges, x, edge_attr, None, multiplies, False, False)
    argmax = message_argmax(
        plan.rowptr(),
        plan.col,
        order,
        x.unsqueeze(1),
        edge_attr.unsqueeze(1),
        multiplies,
        largest,
    )
    is_empty = argmax == plan.nnz()
    argmax = argmax.masked_fill(is_empty, 0)
    source = checked_index(plan.col[argmax], x.size(0))
    element = source * width + torch.arange(width, device=x.device)
    # torch.gather's gradient is not repeatable where several rows choose one element.
    of_source = take(x.reshape(-1), element.view(-1)).view(element.shape).masked_fill(is_empty, 0)
    edge = argmax if order is None else order[argmax].long()
    of_edge = edge_attr.gather(0, edge).masked_fill(is_empty, 0)
    return of_source * of_edge if multiplies else of_source + of_edge
