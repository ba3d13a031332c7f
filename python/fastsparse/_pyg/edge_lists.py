"""The lists of edges that PyG makes by adding and removing self loops, each kept by its source."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter

from .._plan.index_plan import IndexPlan, can_watch, copy_into_plan, plan_of
from .._runtime.loader import cuda_problem
from .._runtime.modes import can_keep

# On fewer, PyG's functions take a CPU about as long as making a plan. A GPU is spared their waits.
LEAST_EDGES = 1 << 13
# A list keeps those derived from it, and a program may derive each from the last without end.
_LONGEST_CHAIN = 4


class _Edited(IndexPlan):
    """In the dtype that PyG returns, and `depth` steps from a caller's own list."""

    def __init__(self, index: Tensor, depth: int) -> None:
        super().__init__(index)
        self.depth = depth


def _depth(plan: IndexPlan) -> int:
    return plan.depth if isinstance(plan, _Edited) else 0


def _is_dense(tensor: Any) -> bool:
    is_plain = type(tensor) in (Tensor, Parameter)
    return is_plain and tensor.layout == torch.strided and not tensor.is_nested


def plan_of_edges(
    edge_index: Any, per_edge: Any, copy: Callable[[Tensor], IndexPlan] = copy_into_plan
) -> IndexPlan | None:
    """None unless it is a large, plain `edge_index` in eager mode, and any `per_edge` fits it."""
    if not (_is_dense(edge_index) and can_keep(edge_index)):
        return None
    is_list = edge_index.dtype in (torch.int32, torch.int64) and edge_index.dim() == 2
    if not (is_list and edge_index.size(0) == 2):
        return None
    if edge_index.size(1) < LEAST_EDGES and not edge_index.is_cuda:
        return None
    if not (
        edge_index.is_cpu or (edge_index.is_cuda and not cuda_problem() and can_watch(edge_index))
    ):
        return None
    if per_edge is not None:
        is_beside = _is_dense(per_edge) and per_edge.device == edge_index.device
        if not (is_beside and per_edge.shape[:1] == edge_index.shape[1:]):
            return None
    plan = plan_of(edge_index, copy)
    return plan if _depth(plan) < _LONGEST_CHAIN else None


def loop_positions(plan: IndexPlan) -> Tensor:
    return plan.derived("loop positions", lambda: torch.eq(*plan.index).nonzero().view(-1))


def other_positions(plan: IndexPlan) -> Tensor | None:
    """Of the edges that are not loops, unless that is all of them."""

    def find() -> tuple[Tensor | None]:
        others = torch.ne(*plan.index).nonzero().view(-1)
        return (None,) if len(others) == plan.index.size(1) else (others.to(plan.index.dtype),)

    return plan.derived("other positions", find)[0]


def edited(plan: IndexPlan, edge_index: Tensor, removes: bool, num_loops: int | None) -> IndexPlan:
    """`edge_index`, whose plan that is, without its loops if `removes`, and then with new ones."""

    def edit() -> _Edited:
        others = other_positions(plan) if removes else None
        return _Edited(_joined(edge_index, others, num_loops), _depth(plan) + 1)

    return plan.derived(("edited", removes, num_loops), edit)


def copy_with_loops(num_loops: int, edge_index: Tensor) -> IndexPlan:
    """A plan whose own copy is the start of the longer list, so that one copy makes both."""
    with torch.inference_mode(False):
        longer = _Edited(_joined(edge_index, None, num_loops), 1)
        plan = IndexPlan(longer.index[:, : edge_index.size(1)])
    plan.derived(("edited", False, num_loops), lambda: longer)
    return plan


def _joined(edge_index: Tensor, positions: Tensor | None, num_loops: int | None) -> Tensor:
    count = edge_index.size(1) if positions is None else len(positions)
    dtype = edge_index.dtype if num_loops is None else torch.int64
    out = edge_index.new_empty(2, count + (num_loops or 0), dtype=dtype)
    edges, loops = out.tensor_split([count], 1)
    if positions is None:
        edges.copy_(edge_index)
    else:
        for old, new in zip(edge_index.to(dtype), edges, strict=True):
            torch.index_select(old, 0, positions, out=new)
    if num_loops:
        loops.copy_(torch.arange(num_loops, device=out.device))
    return out
