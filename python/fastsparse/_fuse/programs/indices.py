"""The indices of a program, and their sorts."""

from __future__ import annotations

from typing import NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from ..._ops.gather import scatter_sum, take
from ..._ops.longest_row import UNKNOWN, LongestRow
from ..._ops.reordered_values import ReorderedValues
from ..._ops.sort import group_index
from ..._plan.index_plan import IndexPlan, narrowed, working_plan
from ..._runtime.modes import can_keep, lasting


class Index(NamedTuple):
    """A number below `size` for each edge."""

    plan: IndexPlan
    size: int
    is_subscript: bool = False  # it may hold negative numbers, which count from the end

    def for_kernels(self) -> Index:
        """Without negative subscripts, and in int32 where that fits, as a CPU's copy is already."""
        index, size = self.plan.index, self.size
        if not (self.is_subscript or index.is_cuda):
            return self

        def convert() -> IndexPlan:
            narrow = narrowed(index, size)
            return working_plan(
                narrow.where(narrow >= 0, narrow + size) if self.is_subscript else narrow
            )

        return Index(self.plan.derived(("kernels", size, self.is_subscript), convert), size)

    def sort(self) -> Sort:
        return self.plan.derived(("sort", self.size), lambda: Sort(self))

    def counts(self) -> Tensor:
        """The number of edges of each group."""
        index, size = self.plan.index, self.size
        if self.plan.has_derived(("sort", size)):
            return self.sort().rowptr.diff()
        return self.plan.derived(
            ("counts", size),
            lambda: scatter_sum(torch.ones_like(index), 0, size, index, None, None),
        )

    def tiles(self, length: int) -> list[Index]:
        """The index of each run of that many edges."""
        index = self.plan.index
        plans = self.plan.derived(
            ("tiles", length), lambda: tuple(map(working_plan, index.split(length)))
        )
        return [Index(plan, self.size) for plan in plans]

    def paired_with(self, other: Index) -> Index:
        """Numbers the pairs of the two indices, row by row."""
        pairs = self.plan.derived(("pairs", other.size), WeakKeyDictionary[IndexPlan, IndexPlan])
        if (plan := pairs.get(other.plan)) is None:
            numbers = other.plan.index.add(self.plan.index, alpha=other.size)
            plan = pairs[other.plan] = working_plan(lasting(numbers))
        return Index(plan, self.size * other.size)


def number_among(known: list[Index], index: Index) -> int:
    """Its place in the list, which gains it if it is new.

    A negative number is an error once any use is no subscript, so all uses can share that one.
    """
    for number, each in enumerate(known):
        if each is index or (each.plan is index.plan and each.size == index.size):
            known[number] = index if each.is_subscript else each
            return number
    known.append(index)
    return len(known) - 1


class Sort:
    """The edges in the order of an index: entry i is edge `order[i]`."""

    def __init__(self, index: Index) -> None:
        self.rowptr, self.order = group_index(index.plan.index, index.size)
        self.values = ReorderedValues(self.order)
        self._longest_row = LongestRow()
        self._others: WeakKeyDictionary[IndexPlan, Tensor] = WeakKeyDictionary()

    def reordered(self, other: IndexPlan) -> Tensor:
        """Another index of the same edges, by entry."""
        found = self._others.get(other)
        if found is None:
            found = take(other.index, self.order)
            if can_keep(found):
                self._others[other] = lasting(found)
        return found

    def longest_row(self) -> int:
        return self._longest_row.for_product(self.rowptr) if self.rowptr.is_cuda else UNKNOWN
