"""An index that is sorted once and used many times."""

from __future__ import annotations

import torch
from torch import Tensor

from .._plan.index_plan import IndexPlan
from .._runtime.arguments import integer, require_tensor, size_covering
from .._runtime.modes import private_copy


def _checked(index: Tensor, bound: Tensor) -> Tensor:
    if not index.is_cpu and bool(((index < 0) | (index >= bound)).any()):
        raise IndexError(f"index holds values outside the valid range [0, {int(bound) - 1}]")
    return index.long()


def checked_in_torch(index: Tensor, bound: int) -> Tensor:
    """In int64, for torch's own scatter: that checks an index on a CPU, but traps on a GPU."""
    if index.dtype != torch.int64 and index.dtype != torch.int32 and index.numel() > 0:
        raise TypeError(f"index has dtype {index.dtype}, but it must be int32 or int64")
    if not torch.jit.is_scripting():
        limit = bound if isinstance(bound, Tensor) else torch.tensor(bound)
        return torch.jit.script_if_tracing(_checked)(index, limit)
    return index.long() if index.is_cpu else _checked(index, torch.tensor(bound))


def _sorted_in_torch(index: Tensor, size: int) -> tuple[Tensor, Tensor]:
    index = checked_in_torch(index, size)
    counts = index.new_zeros(size).scatter_add_(0, index, torch.ones_like(index))
    return torch.cat([counts.new_zeros(1), counts]).cumsum(0), index.sort(stable=True)[1]


class SortedIndex:
    """A copy of an index (E,), and its sort. Every `scatter` function takes it for the index.

    Results are as for the index itself, and `src` keeps its order. A later edit of the index does
    not reach it.
    """

    def __init__(self, index: Tensor, dim_size: int | None = None) -> None:
        require_tensor(index, "index")
        self.dim_size = size_covering(index) if dim_size is None else integer(dim_size, "dim_size")
        if torch.jit.is_scripting():
            # An archive holds this class once a signature names it, and may have to load with
            # torch alone.
            index = index.clone()
            ptr, order = _sorted_in_torch(index, self.dim_size)
        else:
            index, ptr, order = IndexPlan(private_copy(index)).groups(self.dim_size)
        self._index = index
        self._ptr = ptr
        self._order = order
