"""The plan that copies of a matrix share, and the tensors through which a caller can edit it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from torch import Tensor
from torch.compiler import is_dynamo_compiling

from .._ops.compare import require_unedited, same_indices
from .._ops.indices import checked_index, ind2ptr, ptr2ind
from .._runtime.modes import (
    can_keep,
    eagerly,
    is_capturing,
    is_eager,
    is_traced,
    private_copy,
    public_copy,
)
from .._runtime.streams import Handover
from .._runtime.threads import fork_safe_lock
from .._runtime.torch_private import has_other_holder, is_same_memory, shares_memory, version_of
from .plan import Plan, new_plan
from .watch import is_unedited

_Result = TypeVar("_Result")

# Rows follow an edit of their pointers, and pointers one of the rows.
_FOLLOWER = {"row": "rowptr", "rowptr": "row"}
# Threads that only read a matrix still start and end its loans.
_LOANS = fork_safe_lock()


def _on_copies(plan: Plan, copy: Callable[[str, Tensor], Tensor]) -> Plan:
    row = None if plan.known_row is None else copy("row", plan.known_row)
    rowptr = None if plan.known_rowptr is None else copy("rowptr", plan.known_rowptr)
    return new_plan(row, rowptr, copy("col", plan.col), plan.sizes)


class SharedPlan:
    """A caller who asks for "row", "rowptr" or "col" is lent a copy. While a loan lasts, `current`
    compares it with the plan, and makes a new plan if it was edited. It ends with the caller's
    last reference.

    `plan` may be out of date, but has the right sizes, dtype and device.
    """

    def __init__(self, plan: Plan) -> None:
        self.plan = _on_copies(plan, lambda _, index: index.clone()) if plan.is_borrowed else plan
        self._lent: dict[str, Tensor] = {}
        self._versions: dict[str, int] = {}
        self._handover: Handover | None = None
        self._captured: dict[int, object] = {}  # CUDA graphs read their memory

    @classmethod
    def borrowing(cls, plan: Plan, lent: dict[str, Tensor]) -> SharedPlan:
        """For a new plan on someone else's tensors, which are not read until its first eager use.

        Those that are named in `lent` stay the caller's way to edit it.
        """
        shared = cls(plan)
        shared._lent, plan.is_borrowed = lent, True
        return shared

    def current(self) -> Plan:
        """The plan of the indices as they are now."""
        if is_dynamo_compiling():
            return self._plan_on_loans()
        if self.plan.col.is_cuda:
            if is_capturing(self.plan.col):
                return self._plan_for_capture()
            self._await()
        if (self._lent or self.plan.is_borrowed) and self._is_readable():
            self._update(self._follow_edits)
        return self.plan

    def lend(self, name: str) -> Tensor:
        # A recorded program keeps the graph that it was recorded with, so it must hold no loan.
        if is_traced() or is_capturing(self.plan.col) or not self._is_readable():
            return self.current().array(name).clone()
        return self._update(lambda: self._lend(name))

    def clear(self) -> None:
        """Drops all that was derived. On a GPU it waits, and so finds every edit."""
        if not (is_dynamo_compiling() or is_capturing(self.plan.col)) and self._is_readable():
            self._update(lambda: self._replace_plan(set(filter(self._differs, self._lent))))

    def defining_indices(self) -> tuple[Tensor, Tensor]:
        """`rowptr` and `col` for a pytree, whose leaves may be edited, or be placeholders."""
        if self.plan.is_borrowed:
            if self._lent.keys() == {"rowptr", "col"}:
                return self._lent["rowptr"], self._lent["col"]
            if self.plan.known_rowptr is None and not is_dynamo_compiling():
                self._update(lambda: None)  # a transform cannot wrap what is computed inside it
        if can_keep(self.plan.col):
            return self.lend("rowptr"), self.lend("col")
        plan = self.current()
        return plan.rowptr(), plan.col

    def assigned(self, fields: dict[str, Tensor], sizes: tuple[int, int] | None) -> SharedPlan:
        """With other indices or sizes. Nothing is checked, as the rest may be replaced next."""
        old = self.plan if self.plan.is_borrowed else self.current()
        lent = self._lent | fields
        # Either the rows or their pointers are kept, so that the two cannot disagree.
        row, rowptr = lent.get("row"), lent.get("rowptr", old.known_rowptr)
        if "rowptr" in fields:
            row = None
        elif row is not None or rowptr is None:
            row, rowptr = lent.get("row", old.known_row), None
        if rowptr is not None and sizes is not None and len(rowptr) != sizes[0] + 1:
            row, rowptr = ptr2ind(rowptr, int(rowptr[-1])), None
        lent.pop("row" if row is None else "rowptr", None)
        plan = new_plan(row, rowptr, lent.get("col", old.col), sizes or old.sizes)
        plan.shows_rowptr = old.shows_rowptr
        return SharedPlan.borrowing(plan, lent)

    def _is_readable(self) -> bool:
        """Outside eager mode, borrowed tensors may be a tracer's inputs, or be wrapped."""
        return can_keep(self.plan.col) if self.plan.is_borrowed else not self.plan.col.is_meta

    def _update(self, change: Callable[[], _Result]) -> _Result:
        def locked() -> _Result:
            with _LOANS:
                self._await()
                if self.plan.is_borrowed:
                    self._take_over()
                return change()

        return eagerly(locked, self.plan.col)

    def _take_over(self) -> None:
        def own(name: str, index: Tensor) -> Tensor:
            return private_copy(index) if name in self._lent or shares_memory(index) else index

        self._install(_on_copies(self.plan, own), set(self._lent))
        if self._lent:
            self._lend("col")

    def _lend(self, name: str) -> Tensor:
        # Nothing else is read, as the caller may be halfway through an edit.
        if (other := _FOLLOWER.get(name, "")) in self._lent and self._seems_edited(other):
            self._replace_plan(set(filter(self._seems_edited, self._lent.keys() - {"col"})))
        # Pointers and columns always go together, which bounds the graphs that Dynamo compiles.
        names = {name, "col"} | ({"rowptr"} if self.plan.known_rowptr is not None else set())
        if new := {each: public_copy(self._source(each)) for each in names - self._lent.keys()}:
            self._versions = self._versions | {each: version_of(new[each]) for each in new}
            self._lent = self._lent | new
            self._hand_over()
        return self._lent[name]

    def _source(self, name: str) -> Tensor:
        """What a loan is copied from and compared with. Shared memory has no copy-on-write."""
        index = self.plan.array(name)
        if not index.is_cpu:
            return index
        return self.plan.derived(
            ("lendable", name, index.is_shared()),
            lambda: index if is_same_memory(public_copy(index), index) else index.clone(),
        )

    def _differs(self, name: str) -> bool:
        return not same_indices(self._lent[name], self._source(name))

    def _seems_edited(self, name: str) -> bool:
        """On a GPU it neither waits nor reports, as `clear` may be about to follow."""
        index = self._lent[name]
        return version_of(index) != self._versions[name] if index.is_cuda else self._differs(name)

    def _follow_edits(self) -> None:
        edited = {
            name
            for name, index in self._lent.items()
            if not is_unedited(index, self._versions[name], self._source(name))
        }
        if edited:
            self._replace_plan(edited)
        held = {name for name in self._lent if has_other_holder(self._lent, name)}
        self._lent = {n: t for n, t in self._lent.items() if held and (n != "row" or n in held)}

    def _replace_plan(self, edited: set[str]) -> None:
        old, new = self.plan, {name: private_copy(self._lent[name]) for name in edited}
        row, rowptr = new.get("row"), new.get("rowptr")
        if row is None and rowptr is None:
            row, rowptr = old.known_row, old.known_rowptr
        elif row is not None and rowptr is not None:
            if not same_indices(ind2ptr(row, old.sizes[0]), rowptr):
                raise ValueError("row and rowptr were both edited, and describe different matrices")
        plan = new_plan(row, rowptr, new.get("col", old.col), old.sizes)
        plan.add_pointers()
        followers = {name for name in self._lent if _FOLLOWER.get(name) in edited} - edited
        for name in followers:
            self._lent[name].copy_(plan.array(name))
        self._install(plan, edited | followers)

    def _install(self, plan: Plan, copied: set[str]) -> None:
        plan.add_pointers()
        plan.shows_rowptr = self.plan.shows_rowptr
        self._versions = self._versions | {name: version_of(self._lent[name]) for name in copied}
        self.plan = plan
        self._hand_over()

    def _hand_over(self) -> None:
        if self.plan.col.is_cuda:
            self._handover = Handover(self.plan, *self._lent.values())

    def _await(self) -> None:
        if self._handover is not None and is_eager():
            self._handover.await_on_current_stream()

    def _plan_for_capture(self) -> Plan:
        """A filled plan serves its caches, and each replay then reports an edit."""
        plan, lent = self.plan, self._lent
        self._captured |= {id(each): each for each in (plan, *lent.values())}
        if not plan.is_filled() or any(map(self._seems_edited, lent)):
            return self._plan_on_loans()
        for name, index in lent.items():
            require_unedited(index, plan.array(name))
        return plan

    def _plan_on_loans(self) -> Plan:
        """Where Python cannot compare, the graph copies what was lent each time that it runs."""
        plan, lent = self.plan, self._lent
        if not lent or plan.is_borrowed:
            return plan

        def copy(index: Tensor, bound: int) -> Tensor:  # Inductor would drop a clone
            return checked_index(index, bound).to(index.dtype)

        col, row, rowptr = copy(lent["col"], plan.sizes[1]), lent.get("row"), lent.get("rowptr")
        if rowptr is None:
            row = plan.row() if row is None else copy(row, plan.sizes[0])
            return Plan(row, None, col, plan.sizes, plan.token)
        if row is not None:
            of_row = ind2ptr(row, plan.sizes[0])
            rowptr = rowptr.where((of_row == plan.rowptr()).all(), of_row)
        return Plan(None, copy(rowptr, plan.nnz() + 1), col, plan.sizes, plan.token)
