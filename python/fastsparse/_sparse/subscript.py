"""`matrix[...]`: each subscript selects along its own axis, and every axis is kept."""

import numbers
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..storage import SparseStorage
from .convert import sizes
from .selection import index_select, masked_select, narrow


def subscript(storage: SparseStorage, key: Any) -> SparseStorage:
    items = list(key) if isinstance(key, tuple) else [key]
    rank = len(sizes(storage))
    ellipses = [position for position, item in enumerate(items) if item is Ellipsis]
    if len(ellipses) > 1:
        raise IndexError("a subscript can hold only one ellipsis")
    given = len(items) - len(ellipses)
    if given > rank:
        raise IndexError(f"there are {given} subscripts, but the matrix has {rank} dimensions")
    for position in ellipses:
        items[position : position + 1] = [slice(None)] * (rank - given)
    out = storage.copy()
    for dim, item in enumerate(items):
        out = _select(out, dim, item)
    return out


def _select(storage: SparseStorage, dim: int, item: Any) -> SparseStorage:
    if isinstance(item, slice):
        return _slice(storage, dim, item)
    if isinstance(item, numbers.Integral) and not isinstance(item, bool):
        return narrow(storage, dim, int(item), 1)
    if isinstance(item, (list, tuple, range)):
        item = torch.tensor(item, dtype=None if item else torch.int64)
    elif isinstance(item, np.ndarray):
        item = torch.from_numpy(item.copy())  # torch refuses negative strides
    if not isinstance(item, Tensor):
        raise TypeError(
            f"a SparseTensor cannot be indexed by {type(item).__name__}; "
            "use an integer, a slice, or a sequence of integers or booleans"
        )
    if item.dtype == torch.bool:
        return masked_select(storage, dim, item)
    return index_select(storage, dim, torch.atleast_1d(item))


def _slice(storage: SparseStorage, dim: int, item: slice) -> SparseStorage:
    if item.start is None and item.stop is None and item.step is None:
        return storage
    span = range(*item.indices(sizes(storage)[dim]))
    if span.step == 1:
        return narrow(storage, dim, span.start, len(span))
    return index_select(storage, dim, torch.arange(len(span)) * span.step + span.start)
