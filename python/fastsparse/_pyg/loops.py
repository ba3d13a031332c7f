"""Stand-ins for PyG's functions on self loops, which layers call again on every step.

Each derives its list of edges once for a graph, and returns a copy that leads back to its plan.
What they do not take goes to PyG, which also raises its own errors.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn.conv.gcn_conv import gcn_norm as pyg_gcn_norm
from torch_geometric.utils import add_remaining_self_loops as pyg_add_remaining_self_loops
from torch_geometric.utils import add_self_loops as pyg_add_self_loops
from torch_geometric.utils import remove_self_loops as pyg_remove_self_loops
from torch_geometric.utils.loop import compute_loop_attr

from .._ops.gather import scatter_sum, take
from .._ops.indices import checked_index
from .._ops.message_program import DTYPES
from .._plan.index_plan import IndexPlan, lend
from .._runtime.modes import can_keep, public_copy
from .._runtime.torch_private import script_in_place_of
from ..tensor import SparseTensor
from . import matrices
from .edge_lists import copy_with_loops, edited, loop_positions, other_positions, plan_of_edges

_Fill = float | Tensor | str | None
_EdgesAndFeatures = tuple[Tensor, Tensor | None]

_FLOWS = ("target_to_source", "source_to_target")  # by the row that holds the targets


def replacements() -> list[tuple[Callable[..., Any], Callable[..., Any]]]:
    pairs: list[tuple[Callable[..., Any], Callable[..., Any]]] = [
        (pyg_remove_self_loops, remove_self_loops),
        (pyg_add_self_loops, add_self_loops),
        (pyg_add_remaining_self_loops, add_remaining_self_loops),
        (pyg_gcn_norm, gcn_norm),
    ]
    return [pair for pair in pairs if script_in_place_of(*pair)]


def remove_self_loops(edge_index: Tensor, edge_attr: Tensor | None = None) -> _EdgesAndFeatures:
    plan = plan_of_edges(edge_index, edge_attr)
    if plan is None:
        return pyg_remove_self_loops(edge_index, edge_attr)
    if edge_attr is not None:
        others = other_positions(plan)
        edge_attr = edge_attr.clone() if others is None else edge_attr.index_select(0, others)
    return lend(edited(plan, edge_index, removes=True, num_loops=None)), edge_attr


def add_self_loops(
    edge_index: Tensor,
    edge_attr: Tensor | None = None,
    fill_value: _Fill = None,
    num_nodes: Any = None,
) -> _EdgesAndFeatures:
    if _is_size(num_nodes):
        size = num_nodes
        plan = plan_of_edges(edge_index, edge_attr, partial(copy_with_loops, size))
    else:
        plan, size = _plan_and_size(edge_index, edge_attr, num_nodes)
    if plan is None:
        return pyg_add_self_loops(edge_index, edge_attr, fill_value, num_nodes)
    if edge_attr is not None:
        of_loops = _features_of_loops(edge_index, edge_attr, fill_value, size)
        edge_attr = torch.cat([edge_attr, of_loops])
    return lend(edited(plan, edge_index, removes=False, num_loops=size)), edge_attr


def add_remaining_self_loops(
    edge_index: Tensor,
    edge_attr: Tensor | None = None,
    fill_value: _Fill = None,
    num_nodes: int | None = None,
) -> _EdgesAndFeatures:
    plan, size = _plan_and_size(edge_index, edge_attr, num_nodes)
    if plan is None:
        return pyg_add_remaining_self_loops(edge_index, edge_attr, fill_value, num_nodes)
    if edge_attr is not None:
        edge_attr = _with_remaining_loops(plan, edge_index, edge_attr, fill_value, size)
    return lend(edited(plan, edge_index, removes=True, num_loops=size)), edge_attr


def gcn_norm(
    edge_index: Any,
    edge_weight: Tensor | None = None,
    num_nodes: int | None = None,
    improved: bool = False,
    add_self_loops: bool = True,
    flow: str = "source_to_target",
    dtype: torch.dtype | None = None,
) -> Any:
    of_ones = torch.get_default_dtype() if dtype is None else dtype
    if type(edge_index) is SparseTensor and can_keep(edge_index.storage._unchecked.col):
        return matrices.normalized(edge_index, improved, add_self_loops, of_ones)
    plan, size = _plan_and_size(edge_index, edge_weight, num_nodes)
    if plan is None or flow not in _FLOWS or not _is_normalizable(plan, size, edge_weight, of_ones):
        options = num_nodes, improved, add_self_loops, flow, dtype
        return pyg_gcn_norm(edge_index, edge_weight, *options)
    if add_self_loops:
        if edge_weight is not None:
            fill_value = 2.0 if improved else 1.0
            edge_weight = _with_remaining_loops(plan, edge_index, edge_weight, fill_value, size)
        plan = edited(plan, edge_index, removes=True, num_loops=size)
        edge_index = lend(plan)
    pairs, target = plan.index, _FLOWS.index(flow)
    if edge_weight is not None:
        return edge_index, _normalized(pairs, target, size, edge_weight)

    def of_unit_weights() -> Tensor:
        return _normalized(pairs, target, size, pairs.new_ones(pairs.size(1), dtype=of_ones))

    return edge_index, public_copy(plan.derived(("gcn", target, size, of_ones), of_unit_weights))


def _is_size(num_nodes: Any) -> bool:
    return type(num_nodes) is int and 0 <= num_nodes < 1 << 63


def _plan_and_size(edge_index: Any, per_edge: Any, num_nodes: Any) -> tuple[IndexPlan | None, int]:
    is_usable = num_nodes is None or _is_size(num_nodes)
    plan = plan_of_edges(edge_index, per_edge) if is_usable else None
    if plan is None:
        return None, 0
    size = max(plan.extents()) if num_nodes is None else num_nodes
    return (plan, size) if _is_size(size) else (None, 0)  # no size fits a negative index


def _checked_on_gpu(nodes: Tensor, size: int) -> Tensor:
    """There, torch's own check would end the process's use of the device."""
    return checked_index(nodes, size) if nodes.is_cuda else nodes


def _features_of_loops(
    edge_index: Tensor, edge_attr: Tensor, fill_value: _Fill, size: int
) -> Tensor:
    if isinstance(fill_value, str):  # a reduction over the edges into each node
        edge_index = _checked_on_gpu(edge_index[1], size).expand(2, -1)
    return compute_loop_attr(edge_index, edge_attr, size, False, fill_value)


def _with_remaining_loops(
    plan: IndexPlan, edge_index: Tensor, edge_attr: Tensor, fill_value: _Fill, size: int
) -> Tensor:
    """A loop that was there keeps its features."""
    of_loops = _features_of_loops(edge_index, edge_attr, fill_value, size)
    if (others := other_positions(plan)) is not None:
        loops = loop_positions(plan)
        of_loops[_checked_on_gpu(edge_index[0, loops], size)] = edge_attr.index_select(0, loops)
        edge_attr = edge_attr.index_select(0, others)
    return torch.cat([edge_attr, of_loops])


def _is_normalizable(plan: IndexPlan, size: int, weights: Tensor | None, dtype: Any) -> bool:
    """A GPU is not asked for its extents, as our kernels report a bad index without a wait."""
    if weights is not None:
        dtype = weights.dtype if weights.dim() == 1 else None
    return dtype in DTYPES and (plan.index.is_cuda or max(plan.extents()) <= size)


def _normalized(pairs: Tensor, target: int, size: int, weights: Tensor) -> Tensor:
    """In float32 at least, since a degree in bfloat16 would stop growing at 256."""
    wide = weights.to(torch.promote_types(weights.dtype, torch.float32))
    scale = scatter_sum(wide, 0, size, pairs[target], None, None).pow(-0.5)
    scale = scale.masked_fill(scale == torch.inf, 0)
    return (take(scale, pairs[0]) * wide * take(scale, pairs[1])).to(weights.dtype)
