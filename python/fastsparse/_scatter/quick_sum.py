"""The commonest scatter without the general path, whose fixed cost decides a small call."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from .._ops.gather import sum_of_groups
from .._runtime.torch_private import bare, call_below_autograd, is_plain_tensor, is_unwrapped

# Up to this many elements, one call of our operator costs more than all of torch's serial sum.
_FEW = 4096
_DTYPES = torch.float32, torch.float64
_NATIVE_SUM = bare(torch.ops.fastsparse.scatter_sum.default)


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
    try:
        if count <= _FEW and 0 < size <= _FEW and src.is_cpu:
            if rank == 1:
                return src.new_zeros(size).scatter_add_(0, index, src)
            slots = index.unsqueeze(1).expand_as(src)
            return src.new_zeros(size, src.size(1)).scatter_add_(0, slots, src)
        if src.is_cpu and not src.requires_grad and is_plain_tensor(src) and is_unwrapped(src):
            return call_below_autograd(_NATIVE_SUM, (src, 0, size, index))
    except (IndexError, ValueError, RuntimeError):
        pass  # on a CPU both check each index, and the call below raises the error with its type
    return sum_of_groups(src, 0, size, index, None, None)
