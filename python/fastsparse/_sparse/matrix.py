"""A sparse matrix, as the algorithms see it.

The methods of SparseTensor delegate to functions over a `Matrix`, because a scripted method cannot
call a function that is annotated with its own class. Row pointers are built in the constructor, and
compiled code reads no lazy cache, so the state of the caches causes no recompilation. Lent indices
do: a function may be compiled once for a matrix without any, once with `rowptr` and `col` lent, and
once with `row` too.
"""

from __future__ import annotations

from torch import Tensor

from .._plan.plan import Plan
from .._runtime.arguments import entry_values, integer


class Matrix:
    """A plan, and a value for each of its entries or none. Neither is ever replaced."""

    def __init__(self, plan: Plan, value: Tensor | None) -> None:
        self.plan = plan
        self.value = value

    def with_value(self, value: Tensor | None) -> Matrix:
        return Matrix(self.plan, entry_values(value, self.plan.col))

    def sizes(self) -> list[int]:
        value = self.value
        sparse = [self.plan.sizes[0], self.plan.sizes[1]]
        return sparse if value is None else sparse + list(value.shape[1:])

    def axis_of(self, dim: int) -> int:
        dim, rank = integer(dim, "dim"), len(self.sizes())
        if dim < -rank or dim >= rank:
            raise IndexError(f"dim is {dim}, but the matrix has {rank} dimensions")
        return dim % rank
