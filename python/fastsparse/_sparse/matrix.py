"""A sparse matrix, as the algorithms see it."""

from __future__ import annotations

from torch import Tensor

from .._arguments import entry_values, integer
from .._ops.transposes import new_token
from .._pattern import Pattern


class Matrix:
    """A pattern, and a value for each of its entries or none. Neither is ever replaced."""

    def __init__(self, pattern: Pattern, value: Tensor | None) -> None:
        self.pattern = pattern
        self.value = value

    def with_value(self, value: Tensor | None) -> Matrix:
        return Matrix(self.pattern, entry_values(value, self.pattern.col))

    def with_indices(
        self, row: Tensor | None, rowptr: Tensor | None, col: Tensor, sizes: tuple[int, int]
    ) -> Matrix:
        """Reads and checks nothing, since the parts that go with these may be replaced next."""
        pattern = Pattern(row, rowptr, col, sizes, new_token(col))
        pattern.unedited_rowptr = self.pattern.unedited_rowptr
        pattern.shows_rowptr = self.pattern.shows_rowptr
        return Matrix(pattern, self.value)

    def sizes(self) -> list[int]:
        value = self.value
        sparse = [self.pattern.sizes[0], self.pattern.sizes[1]]
        return sparse if value is None else sparse + list(value.shape[1:])

    def axis_of(self, dim: int) -> int:
        dim, rank = integer(dim, "dim"), len(self.sizes())
        if dim < -rank or dim >= rank:
            raise IndexError(f"dim is {dim}, but the matrix has {rank} dimensions")
        return dim % rank
