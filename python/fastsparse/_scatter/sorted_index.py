"""An index that is sorted once and used many times."""

from __future__ import annotations

from torch import Tensor

from .._arguments import integer, require_tensor
from .._ops.sort import group_index


def size_covering(index: Tensor) -> int:
    return max(int(index.max()) + 1, 0) if index.numel() > 0 else 0


class SortedIndex:
    """An index (E,) and its sort. Every `scatter` function takes it in place of the index.

    Results are as for the index itself, and `src` keeps its order. Build a new one after editing
    the index.
    """

    def __init__(self, index: Tensor, dim_size: int | None = None) -> None:
        require_tensor(index, "index")
        self.index = index
        self.dim_size = size_covering(index) if dim_size is None else integer(dim_size, "dim_size")
        self._ptr, self._order = group_index(index, self.dim_size)
