"""What layers derive from an `edge_index`, each part computed once."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.utils.loop import compute_loop_attr

from .._messages.edges import Edges, sort_edges
from .._ops.gather import gather, scatter_sum, take
from .._ops.indices import checked_index
from .._ops.reductions import reduce_groups
from .._ops.registration.derivatives import is_recorded
from .._ops.reordered_values import ReorderedValues
from .._plan.index_plan import narrowed, plan_of, working_plan
from .copies import copy_if_recorded
from .edge_lists import loop_positions, other_positions
from .guards import require


class GraphOptions(NamedTuple):
    """How a layer reads an `edge_index`: its sizes, its flow and its self loops.

    With `num_loops`, loops on that many nodes come last and replace the old ones.
    """

    num_sources: int
    num_targets: int
    is_reversed: bool
    num_loops: int | None


class Graph:
    """An `edge_index` (2, E), as it is when this is made."""

    def __init__(self, edge_index: Tensor) -> None:
        plan = plan_of(edge_index)
        self.plan = working_plan(plan.index) if plan.is_captured else plan
        self._pairs = plan.index

    def require_fit(self, row: int, size: int) -> None:
        """Leaves a bad index on a CPU to PyG's own error. On a GPU the kernels report it."""
        fits = self._pairs.is_cuda or self.plan.extents()[row] <= size
        require(fits, "an index is out of range")

    def ends(self, options: GraphOptions) -> tuple[Tensor, Tensor]:
        """The sources and the targets, in PyG's order."""
        source, target = (1, 0) if options.is_reversed else (0, 1)
        self.require_fit(source, options.num_sources)
        self.require_fit(target, options.num_targets)
        pairs = narrowed(self._pairs, max(options[:2]))
        if options.num_loops is not None:
            require(options.num_loops <= min(options[:2]), "an index is out of range")
            loops = torch.arange(options.num_loops, dtype=pairs.dtype, device=pairs.device)
            pairs = torch.cat([self._without_loops(pairs, 1), loops.expand(2, -1)], 1)
        return pairs[source], pairs[target]

    def edges(self, options: GraphOptions) -> Edges:
        return self.plan.derived(options, lambda: sort_edges(*self.ends(options), *options[:2]))

    def sorted_weights(self, options: GraphOptions, weights: Tensor) -> Tensor:
        """`weights` (E,) in the order of the entries. Constant ones are reordered only once."""
        edges = self.edges(options)
        order = edges.order
        if order is not None and not is_recorded(weights):
            values = self.plan.derived(("weights", options), lambda: ReorderedValues(order))
            if (reordered := values.of(weights)) is not None:
                return reordered
        return edges.to_entries(weights)

    def gcn_weights(
        self,
        options: GraphOptions,
        edge_weight: Tensor | None,
        fill_value: float,
        dtype: torch.dtype,
    ) -> Tensor:
        """What `gcn_norm` returns, in the order of the entries."""
        edges = self.edges(options)
        if edge_weight is None:
            return self.plan.derived(
                ("gcn", options, dtype), lambda: _normalized(edges, None, dtype)
            )
        self.require_one_per_edge(edge_weight)
        if options.num_loops is None:
            return _normalized(edges, self.sorted_weights(options, edge_weight), edge_weight.dtype)
        of_loops = edge_weight.new_full((options.num_loops,), fill_value)
        if other_positions(self.plan) is not None:
            old = loop_positions(self.plan)
            nodes = checked_index(self._pairs[0, old], options.num_loops)
            of_loops = of_loops.index_put((nodes,), edge_weight[old])
        weights = torch.cat([self._without_loops(edge_weight, 0), of_loops])
        return _normalized(edges, edges.to_entries(weights), weights.dtype)

    def remove_loop_features(self, edge_attr: Tensor) -> Tensor:
        """What `remove_self_loops` makes of `edge_attr`, but not a copy if there are no loops."""
        self.require_one_per_edge(edge_attr)
        return self._without_loops(edge_attr, 0)

    def add_loop_features(self, edge_attr: Tensor, num_loops: int, fill_value: object) -> Tensor:
        """What `add_self_loops` then makes of it."""
        pairs = self.plan.derived("no loops", lambda: self._without_loops(self._pairs, 1))
        if isinstance(fill_value, str):
            self.require_fit(1, num_loops)
        if is_linear_fill(fill_value) and edge_attr.is_floating_point():
            how = "mean" if fill_value == "mean" else "sum"
            of_loops = reduce_groups(how, edge_attr, 0, num_loops, pairs[1], None, None)
        elif isinstance(fill_value, str):  # torch's scatters may keep their input
            targets, given = checked_index(pairs[1], num_loops), copy_if_recorded(edge_attr)
            of_loops = compute_loop_attr(targets.expand(2, -1), given, num_loops, False, fill_value)
        else:
            of_loops = compute_loop_attr(pairs, edge_attr, num_loops, False, fill_value)
        return torch.cat([edge_attr, of_loops])

    def require_one_per_edge(self, tensor: Tensor) -> None:
        require(tensor.shape[:1] == self._pairs.shape[1:], "the operands' sizes disagree")

    def _without_loops(self, per_edge: Tensor, dim: int) -> Tensor:
        others = other_positions(self.plan)
        if others is None:
            return per_edge
        return gather(per_edge, dim, len(others), others, None, None)


def is_linear_fill(fill_value: object) -> bool:
    """Whether a loop gets the sum or the mean of the features of its node's edges."""
    return isinstance(fill_value, str) and fill_value in ("add", "sum", "mean")


def _normalized(edges: Edges, weights: Tensor | None, dtype: torch.dtype) -> Tensor:
    """Divides each weight by the square roots of both ends' degrees."""
    plan, wide = edges.plan, torch.promote_types(dtype, torch.float32)
    if weights is None:
        degree = plan.rowptr().diff().to(wide)
    else:
        degree = scatter_sum(weights.to(wide), 0, plan.sizes[0], None, plan.rowptr(), None)
    scale = degree.pow(-0.5)
    scale = scale.masked_fill(scale == torch.inf, 0)
    scales = edges.of_rows(scale) * take(scale, plan.col)
    return (scales if weights is None else scales * weights).to(dtype)
