"""The commonest scatters without the general path, whose fixed cost decides a small call."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from .._ops.gather import sum_of_groups
from .._runtime.errors import IndexRangeError
from .._runtime.modes import is_eager
from .._runtime.torch_private import is_unwrapped
from .sorted_index import SortedIndex

# Up to this many elements torch's serial sum is quicker for a vector, and so is its autograd node.
_FEW = 4096
_DTYPES = torch.float32, torch.float64
_EXACT_IN_FLOAT32 = 1 << 24


def quick_sum(src: Any, index: Any, dim: Any, size: Any) -> Tensor | None:
    """The sum over the rows of a vector or matrix. None for any other call."""
    if is_dynamo_compiling() or type(src) is not Tensor:
        return None
    count, rank = src.numel(), src.ndim
    if not (type(dim) is type(count) is int):  # a trace counts in tensors
        return None
    if not (0 < rank <= 2 and dim in (0, -rank) and src.dtype in _DTYPES):
        return None
    if type(index) is SortedIndex and (
        size is None or (type(size) is int and size == index.dim_size)
    ):
        # Single features are quicker to add where they stand than to fetch in sorted order.
        sort = (None, None) if rank == 1 and src.is_cpu else (index._ptr, index._order)
        return sum_of_groups(src, 0, index.dim_size, index._index, *sort)
    if not (type(index) is Tensor and type(size) is int and index.dtype is torch.int64):
        return None
    if index.shape != ((count,) if rank == 1 else src.shape[:1]):
        return None
    is_small = count <= _FEW and 0 < size <= _FEW and (rank == 1 or src.requires_grad)
    if is_small and src.is_cpu and is_unwrapped(index):  # vmap cannot add a batch into one tensor
        return _sum_in_torch(src, index, size)
    return sum_of_groups(src, 0, size, index, None, None)


def quick_mean(src: Any, index: Any, dim: Any, size: Any) -> Tensor | None:
    """The mean of a vector that takes a gradient, on a CPU. None for any other call.

    Counting costs as much as such a sum, and the operator would count again for the gradient.
    """
    if is_dynamo_compiling() or type(src) is not Tensor:
        return None
    if not (src.requires_grad and src.ndim == 1 and src.is_cpu and is_eager()):
        return None
    if src.numel() > _EXACT_IN_FLOAT32 or (total := quick_sum(src, index, dim, size)) is None:
        return None
    counts = quick_sum(torch.ones_like(src), index, dim, size)
    return None if counts is None else total / counts.clamp_(min=1)


def _sum_in_torch(src: Tensor, index: Tensor, size: int) -> Tensor:
    try:
        if src.ndim == 1:
            return src.new_zeros(size).scatter_add_(0, index, src)
        slots = index.unsqueeze(1).expand_as(src)
        return src.new_zeros(size, src.size(1)).scatter_add_(0, slots, src)
    except (IndexError, RuntimeError):
        for position, group in enumerate(index.tolist()):  # torch checks, but does not say where
            if not 0 <= group < size:
                where = f"index[{position}] is {group}, outside the valid range [0, {size - 1}]"
                raise IndexRangeError(f"fastsparse::scatter_sum: {where}") from None
        raise
