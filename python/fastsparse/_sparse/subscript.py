"""`matrix[...]`: each subscript selects along its own axis, and every axis is kept."""

import numbers
from typing import Any

import torch
from torch import Tensor

from .._runtime.arguments import from_numpy
from .matrix import Matrix
from .selection import index_select, masked_select, narrow


def subscript(matrix: Matrix, key: Any) -> Matrix:
    items = list(key) if isinstance(key, tuple) else [key]
    rank = len(matrix.sizes())
    ellipses = [position for position, item in enumerate(items) if item is Ellipsis]
    if len(ellipses) > 1:
        raise IndexError("a subscript can hold only one ellipsis")
    given = len(items) - len(ellipses)
    if given > rank:
        raise IndexError(f"there are {given} subscripts, but the matrix has {rank} dimensions")
    for position in ellipses:
        items[position : position + 1] = [slice(None)] * (rank - given)
    out = matrix
    for dim, item in enumerate(items):
        out = _select(out, dim, item)
    return out


def _select(matrix: Matrix, dim: int, item: Any) -> Matrix:
    if isinstance(item, slice):
        return _slice(matrix, dim, item)
    if isinstance(item, numbers.Integral) and not isinstance(item, bool):
        return narrow(matrix, dim, int(item), 1)
    if isinstance(item, (list, tuple, range)):
        item = torch.tensor(item, dtype=None if item else torch.int64)
    item = from_numpy(item)
    if not isinstance(item, Tensor):
        raise TypeError(
            f"a SparseTensor cannot be indexed by {type(item).__name__}; "
            "use an integer, a slice, or a sequence of integers or booleans"
        )
    if item.dtype == torch.bool:
        return masked_select(matrix, dim, item)
    return index_select(matrix, dim, torch.atleast_1d(item))


def _slice(matrix: Matrix, dim: int, item: slice) -> Matrix:
    if item.start is None and item.stop is None and item.step is None:
        return matrix
    span = range(*item.indices(matrix.sizes()[dim]))
    if span.step == 1:
        return narrow(matrix, dim, span.start, len(span))
    return index_select(matrix, dim, torch.arange(len(span)) * span.step + span.start)
