"""Transposes and symmetric closures."""

from __future__ import annotations

import torch
from torch import Tensor

from .._ops import calls
from ..storage import SparseStorage
from .arguments import has_room_for_pointers
from .build import from_coo, from_csr


def csc(storage: SparseStorage) -> tuple[Tensor, Tensor, Tensor | None]:
    colptr, row, order = storage._transposed()
    value = storage._value
    return colptr, row, None if value is None else calls.take(value, order)


def transpose(storage: SparseStorage) -> SparseStorage:
    num_rows, num_cols = storage._sparse_sizes
    if storage._pointers is None or not has_room_for_pointers(num_cols, storage._col):
        return from_coo(storage._col, storage.row(), storage._value, (num_cols, num_rows), False)
    colptr, row, value = csc(storage)
    return from_csr(colptr, row, value, (num_cols, num_rows))


def to_symmetric(storage: SparseStorage, reduce: str) -> SparseStorage:
    row, col, value = storage.row(), storage._col, storage._value
    size = max(storage._sparse_sizes[0], storage._sparse_sizes[1])
    if value is not None:
        value = torch.cat([value, value])
    both = from_coo(torch.cat([row, col]), torch.cat([col, row]), value, (size, size), False)
    return both.coalesce(reduce)
