"""Reading and editing the cells (r, r + k)."""

from __future__ import annotations

import torch
from torch import Tensor

from .._ops import calls
from ..storage import SparseStorage
from .build import from_csr, inherit_caches


def _edited(storage: SparseStorage, edit: tuple[Tensor, Tensor, Tensor]) -> SparseStorage:
    rowptr, col, value = edit
    out = from_csr(rowptr, col, None if storage._value is None else value, storage._sparse_sizes)
    return inherit_caches(out, [storage], ["rowcount", "colcount"])


def _shape_of_values(storage: SparseStorage, value: Tensor, k: int) -> list[int]:
    num_rows, num_cols = storage._sparse_sizes
    length = max(min(num_rows + min(k, 0), num_cols - max(k, 0)), 0)
    return [length] + list(value.shape[1:])  # noqa: RUF005 - TorchScript cannot unpack


def remove_diag(storage: SparseStorage, k: int) -> SparseStorage:
    rowptr, num_cols = storage._row_pointers(), storage._sparse_sizes[1]
    return _edited(storage, calls.remove_diag(rowptr, storage._col, storage._value, num_cols, k))


def set_diag(storage: SparseStorage, values: Tensor | None, k: int) -> SparseStorage:
    value = storage._value
    diagonal: Tensor | None = None
    if value is not None and values is not None:
        shape = _shape_of_values(storage, value, k)
        if values.dim() > 0 and values.size(0) != shape[0] and values.size(0) != 1:
            raise ValueError(
                f"values has shape {list(values.shape)}, but diagonal {k} needs {shape}"
            )
        diagonal = values.to(value.dtype).expand(shape)
    rowptr, num_cols = storage._row_pointers(), storage._sparse_sizes[1]
    return _edited(storage, calls.set_diag(rowptr, storage._col, value, num_cols, k, diagonal))


def fill_diag(storage: SparseStorage, fill_value: float, k: int) -> SparseStorage:
    value = storage._value
    if value is None:
        return set_diag(storage, None, k)
    return set_diag(storage, torch.full((), fill_value, dtype=value.dtype, device=value.device), k)


def get_diag(storage: SparseStorage, k: int) -> Tensor:
    col, value = storage._col, storage._value
    if value is None:
        value = torch.ones_like(col, dtype=torch.float32)
    return calls.get_diag(storage._row_pointers(), col, value, storage._sparse_sizes[1], k)
