"""Plans for indices that come as bare tensors, in any order."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from .._ops.sort import group_index
from .._runtime.modes import is_capturing, is_eager, private_copy, public_copy
from .._runtime.torch_private import version_of
from .derived import Derived
from .watch import is_unedited

_Value = TypeVar("_Value")

# One tensor can have countless slices.
_VIEWS_OF_A_STORAGE = 12
# Below this, the sum of two indices fits int32 too.
_INT32_BOUND = 1 << 30


class IndexPlan(Derived):
    """Owns an index (E,) or an `edge_index` (2, E), which no caller can write, and its sorts."""

    def __init__(self, index: Tensor) -> None:
        self.index = index

    def _like(self) -> Tensor:
        return self.index

    def extents(self) -> list[int]:
        """For each row of the index, the least size of an axis that it fits. It waits for a GPU."""
        return self.derived("extents", lambda: extents_of(_rows_of(self.index)))

    def groups(self, size: int) -> tuple[Tensor, Tensor, Tensor]:
        """The `index`, `ptr` and `order` that the operators over groups take."""
        key = "groups", size if is_eager() else None  # a symbolic size has no hash
        return self.index, *self.derived(key, lambda: group_index(self.index, size))


class _PlanOfOneCall(IndexPlan):
    """It keeps what it derives even in a capture, since it is gone before the capture ends."""

    def __init__(self, index: Tensor) -> None:
        super().__init__(index)
        self._kept: dict[Hashable, Any] = {}

    def derived(self, key: Hashable, compute: Callable[[], _Value]) -> _Value:
        if key not in self._kept:
            self._kept[key] = compute()
        return self._kept[key]


def working_plan(index: Tensor) -> IndexPlan:
    """For a tensor that no one writes. Only a call, or another plan's cache, may hold the plan."""
    return _PlanOfOneCall(index) if is_capturing(index) else IndexPlan(index)


def narrowed(index: Tensor, size: int) -> Tensor:
    """In int32 if that fits an axis of the size. A number that is out of range stays so."""
    if index.dtype == torch.int32 or max(size, index.numel()) >= _INT32_BOUND:
        return index
    return index.clamp(-_INT32_BOUND, _INT32_BOUND).int()


def _rows_of(index: Tensor) -> Sequence[Tensor]:
    return index.unbind() if index.dim() > 1 else [index]


def extents_of(rows: Sequence[Tensor]) -> list[int]:
    """For indices of one length, the least size of an axis that each fits. It waits once."""
    if len(rows[0]) == 0:
        return [0] * len(rows)
    ends = [end for row in rows for end in torch.aminmax(row)]
    found = [int(end) for end in ends] if rows[0].is_cpu else torch.stack(ends).tolist()
    ranges = zip(found[::2], found[1::2], strict=True)
    return [high + 1 if low >= 0 else 1 << 63 for low, high in ranges]


def copy_into_plan(index: Tensor) -> IndexPlan:
    """In int32 where that fits, unless a GPU would have to be asked."""
    if index.is_cuda:
        return IndexPlan(private_copy(index))
    extents = extents_of(_rows_of(index))
    dtype = torch.int32 if max(*extents, index.numel()) < _INT32_BOUND else torch.int64
    with torch.inference_mode(False):
        plan = IndexPlan(index.to(dtype, copy=True, memory_format=torch.contiguous_format))
    plan.derived("extents", lambda: extents)
    return plan


class _Watched(NamedTuple):
    plan: IndexPlan
    version: int


# The memory only says where to look, and when a plan is freed. Its tables are replaced, not edited.
_BY_MEMORY: WeakKeyDictionary[torch.UntypedStorage, dict[Hashable, _Watched]] = WeakKeyDictionary()


def can_watch(index: Tensor) -> bool:
    """Whether an edit would be noticed without a wait. On a GPU only its version can tell.

    An inference tensor has none, and no Python runs when a CUDA graph is replayed.
    """
    return not index.is_cuda or not (index.is_inference() or is_capturing(index))


def plan_of(index: Tensor, copy: Callable[[Tensor], IndexPlan] = copy_into_plan) -> IndexPlan:
    """The plan of an int32 or int64 tensor as it is now. Only in eager mode.

    `copy` makes the plan if there is none.
    """
    stream = None
    if index.is_cuda:
        if not can_watch(index):
            unshared = copy(index)
            unshared.is_captured = is_capturing(index)
            return unshared
        stream = _stream_of(index)
    memory = index.untyped_storage()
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
