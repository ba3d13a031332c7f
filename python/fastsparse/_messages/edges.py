"""A pattern, with the place of each of its entries in the caller's list of edges."""

from __future__ import annotations

from torch import Tensor

from .._ops.gather import gather, scatter_sum, take
from .._ops.gspmm import gspmm as gspmm_operator
from .._ops.sort import group_index
from .._plan.plan import Plan, new_plan


class Edges:
    """Rows are targets and columns sources. Entry i is edge `order[i]`, or i without an order."""

    def __init__(self, plan: Plan, order: Tensor | None) -> None:
        self.plan = plan
        self.order = order

    def to_entries(self, per_edge: Tensor) -> Tensor:
        order = self.order
        return per_edge if order is None else take(per_edge, order)

    def to_edges(self, per_entry: Tensor) -> Tensor:
        order = self.order
        if order is None:
            return per_entry
        return scatter_sum(per_entry, 0, order.numel(), order, None, None)

    def of_rows(self, per_row: Tensor) -> Tensor:
        """What belongs to the row of each entry."""
        return gather(per_row, 0, self.plan.nnz(), None, self.plan.rowptr(), None)


def sort_edges(source: Tensor, target: Tensor, num_sources: int, num_targets: int) -> Edges:
    """The edges of a target stay in their order."""
    rowptr, order = group_index(target, num_targets)
    col = take(source, order)
    return Edges(new_plan(None, rowptr, col, (num_targets, num_sources)), order)


def gspmm(
    edges: Edges,
    target: str,
    row: Tensor | None = None,
    column: Tensor | None = None,
    edge: Tensor | None = None,
    weights: Tensor | None = None,
    z_row: Tensor | None = None,
    z_column: Tensor | None = None,
    z_edge: Tensor | None = None,
    negative_slope: float = 0.0,
    gated_by_product: bool = False,
) -> Tensor:
    """Sums `weights * row * column * edge * leaky_relu(z_row + z_column + z_edge)` onto `target`.

    `weights` is (entries, H) in the pattern's order, and the others are (-, H, D). With
    `gated_by_product` the last factor is only the slope, at `z_column * z_edge`.
    """
    plan = edges.plan
    return gspmm_operator(
        plan.rowptr(),
        plan.col,
        edges.order,
        row,
        column,
        edge,
        weights,
        z_row,
        z_column,
        z_edge,
        plan.sizes[1],
        negative_slope,
        gated_by_product,
        gated_by_product,
        target,
        plan.cache(),
    )
