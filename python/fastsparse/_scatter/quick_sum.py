"""The commonest scatter without the general path, whose fixed cost decides a small call."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from .._ops.gather import sum_of_groups
from .._runtime.errors import IndexRangeError

# Up to this many elements torch's serial sum is quicker for a vector, and so is its autograd node.
_FEW = 4096
_DTYPES = torch.float32, torch.float64


def quick_sum(src: Any, index: Any, dim: Any, size: Any) -> Tensor | None:
    """The sum over the rows of a vector or matrix. None for any other call."""
    if is_dynamo_compiling() or not (type(src) is type(index) is Tensor):
        return None
    count, rank = src.numel(), src.ndim
    if not (type(size) is type(dim) is type(count) is int):  # a trace counts in tensors
        return None
    if not (0 < rank <= 2 and dim in (0, -rank) and index.ndim == 1):
        return None
    if index.dtype is not torch.int64 or src.dtype not in _DTYPES:
        return None
    if index.numel() != (count if rank == 1 else src.size(0)):
        return None
    if count > _FEW or not (0 < size <= _FEW and src.is_cpu and (rank == 1 or src.requires_grad)):
        return sum_of_groups(src, 0, size, index, None, None)
    try:
        if rank == 1:
            return src.new_zeros(size).scatter_add_(0, index, src)
        slots = index.unsqueeze(1).expand_as(src)
        return src.new_zeros(size, src.size(1)).scatter_add_(0, slots, src)
    except (IndexError, RuntimeError):
        for position, group in enumerate(index.tolist()):  # torch checks, but does not say where
            if not 0 <= group < size:
                where = f"index[{position}] is {group}, outside the valid range [0, {size - 1}]"
                raise IndexRangeError(f"fastsparse::scatter_sum: {where}") from None
        raise
