"""Plans for indices that come as bare tensors, in any order."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from .._ops.sort import group_index
from .._runtime.modes import is_eager, public_copy
from .._runtime.torch_private import version_of
from .derived import Derived
from .watch import is_unedited

# One tensor can have countless slices.
_VIEWS_OF_A_STORAGE = 12


class IndexPlan(Derived):
    """Owns an index (E,) or an `edge_index` (2, E), which no caller can write, and its sorts."""

    def __init__(self, index: Tensor) -> None:
        self.index = index

    def _like(self) -> Tensor:
        return self.index

    def extents(self) -> list[int]:
        """For each row of the index, the least size of an axis that it fits. It waits for a GPU."""
        return self.derived("extents", lambda: _extents(self.index))

    def groups(self, size: int) -> tuple[Tensor, Tensor, Tensor]:
        """The `index`, `ptr` and `order` that the operators over groups take."""
        key = "groups", size if is_eager() else None  # a symbolic size has no hash
        return self.index, *self.derived(key, lambda: group_index(self.index, size))


def _extents(index: Tensor) -> list[int]:
    rows = index.unbind() if index.dim() > 1 else [index]
    ranges = [torch.aminmax(row) if len(row) > 0 else (0, -1) for row in rows]
    return [int(high) + 1 if low >= 0 else 1 << 63 for low, high in ranges]


def copy_into_plan(index: Tensor) -> IndexPlan:
    """In int32 where that fits."""
    extents = _extents(index)
    dtype = torch.int32 if max(*extents, index.numel()) < 1 << 30 else torch.int64
    with torch.inference_mode(False):
        plan = IndexPlan(index.to(dtype, copy=True, memory_format=torch.contiguous_format))
    plan.derived("extents", lambda: extents)
    return plan


class _Watched(NamedTuple):
    plan: IndexPlan
    version: int


# The memory only says where to look, and when a plan is freed. Its tables are replaced, not edited.
_BY_MEMORY: WeakKeyDictionary[torch.UntypedStorage, dict[Hashable, _Watched]] = WeakKeyDictionary()


def plan_of(index: Tensor, copy: Callable[[Tensor], IndexPlan] = copy_into_plan) -> IndexPlan:
    """The plan of an int32 or int64 tensor as it is now. Only in eager mode.

    `copy` makes the plan if there is none.
    """
    memory, stream = index.untyped_storage(), _stream_of(index)
    views = _BY_MEMORY.get(memory, {})
    if (lender := views.get(loan := ("lent", stream))) is not None:
        if (plan := _plan_of_loan(index, lender)) is not None:
            return plan
        views = _BY_MEMORY[memory] = {key: each for key, each in views.items() if key != loan}
    view = *_view_of(index), stream
    watched = views.get(view)
    if watched is None or not is_unedited(index, watched.version, watched.plan.index):
        watched = _Watched(copy(index), version_of(index))
        others = [item for item in views.items() if item[0] != view]
        _BY_MEMORY[memory] = dict([*others[1 - _VIEWS_OF_A_STORAGE :], (view, watched)])
    return watched.plan


def lend(plan: IndexPlan) -> Tensor:
    """A copy of its index, which must fill its storage, for a caller to keep or edit.

    Until an edit, `plan_of` gives the same view of every such copy the same plan.
    """
    copy = public_copy(plan.index)
    loan = "lent", _stream_of(copy)
    _BY_MEMORY[copy.untyped_storage()] = {loan: _Watched(plan, version_of(copy))}
    return copy


def forget_plans() -> None:
    _BY_MEMORY.clear()


def _stream_of(index: Tensor) -> Hashable:
    """Each stream has its own plans, and so never reads a copy that another is still writing."""
    return torch.cuda.current_stream(index.device) if index.is_cuda else None


def _view_of(index: Tensor) -> tuple[Hashable, ...]:
    return index.storage_offset(), index.shape, index.stride(), index.dtype


def _plan_of_loan(index: Tensor, lender: _Watched) -> IndexPlan | None:
    plan, whole = lender.plan, lender.plan.index
    if index.dtype != whole.dtype or index.untyped_storage().nbytes() != whole.nbytes:
        return None
    original = whole.as_strided(index.shape, index.stride(), index.storage_offset())
    if not is_unedited(index, lender.version, original):
        return None
    view = _view_of(index)
    return plan if view == _view_of(whole) else plan.derived(view, lambda: copy_into_plan(original))
