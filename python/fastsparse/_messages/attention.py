"""The steps of attention, for the cases that the one-pass kernel does not cover.

Features are (-, H, D), with those of edges in the caller's order. Scores and weights are
(entries, H), in the pattern's order and in float32 at least.
"""

from __future__ import annotations

import torch
from torch import Tensor

from .._ops import attention as fused
from .._ops.softmax import scatter_softmax
from .edges import Edges, gspmm


def attend_in_one_pass(
    edges: Edges,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    additive: bool,
    factor: float,
    dropout: float = 0.0,
    seed: Tensor | None = None,
) -> Tensor:
    """`seed` is one int64, or the mask (entries, H) itself."""
    plan = edges.plan
    return fused.attention(
        plan.rowptr(), plan.col, q, k, v, additive, factor, dropout, seed, plan.cache()
    )[0]


def dot_scores(edges: Edges, q: Tensor, k: Tensor) -> Tensor:
    return gspmm(edges, "weights", row=q, column=k)


def dot_scores_of_edges(edges: Edges, q: Tensor, edge_key: Tensor) -> Tensor:
    return gspmm(edges, "weights", row=q, edge=edge_key)


def additive_scores(
    edges: Edges, of_rows: Tensor, of_columns: Tensor, bias: Tensor | None, negative_slope: float
) -> Tensor:
    """The operands are (-, H), and their heads serve as the features of a single one."""
    return gspmm(
        Edges(edges.plan, None),
        "edge",
        z_row=of_rows.unsqueeze(1),
        z_column=of_columns.unsqueeze(1),
        z_edge=None if bias is None else edges.to_entries(bias).unsqueeze(1),
        negative_slope=negative_slope,
    ).squeeze(1)


def gatv2_scores(
    edges: Edges,
    of_rows: Tensor,
    of_columns: Tensor,
    of_edges: Tensor | None,
    att: Tensor,
    negative_slope: float,
) -> Tensor:
    return gspmm(
        edges,
        "weights",
        row=att.expand(of_rows.shape),
        z_row=of_rows,
        z_column=of_columns,
        z_edge=of_edges,
        negative_slope=negative_slope,
    )


def softmax(edges: Edges, scores: Tensor) -> Tensor:
    plan = edges.plan
    return scatter_softmax(scores, 0, plan.sizes[0], None, plan.rowptr(), None, False)


def masked_softmax(edges: Edges, scores: Tensor) -> Tensor:
    """A row whose scores are all minus infinity gets zeros."""
    is_masked = scores == -torch.inf
    lowest = -1.7976931348623157e308 if scores.dtype == torch.float64 else -3.4028234663852886e38
    return softmax(edges, scores.masked_fill(is_masked, lowest)).masked_fill(is_masked, 0)


def dropped(weights: Tensor, dropout: float, seed: Tensor) -> Tensor:
    """As the one-pass kernel drops them with that seed or mask."""
    return weights * torch.ops.fastsparse._dropout_factors(
        seed, dropout, weights.size(0), weights.size(1), weights.dtype == torch.float64
    )


def weigh_sources(edges: Edges, weights: Tensor, v: Tensor) -> Tensor:
    return gspmm(edges, "row", column=v, weights=weights)


def weigh_edges(edges: Edges, weights: Tensor, edge_value: Tensor) -> Tensor:
    return gspmm(edges, "row", edge=edge_value, weights=weights)
