"""Conversions to and from dense tensors and torch's sparse layouts."""

from __future__ import annotations

import torch
from torch import Tensor

from .._modes import can_read
from .._ops import calls
from ..storage import SparseStorage
from .build import from_coo, from_csr
from .duplicates import differs_from_next
from .transpose import csc


def sizes(storage: SparseStorage) -> list[int]:
    value = storage._value
    sparse = [storage._sparse_sizes[0], storage._sparse_sizes[1]]
    return sparse if value is None else sparse + list(value.shape[1:])


def axis_of(storage: SparseStorage, dim: int) -> int:
    rank = len(sizes(storage))
    if dim < -rank or dim >= rank:
        raise IndexError(f"dim is {dim}, but the matrix has {rank} dimensions")
    return dim % rank


def values_or_ones(storage: SparseStorage, dtype: torch.dtype | None) -> Tensor:
    value = storage._value
    if value is None:
        return torch.ones(storage._col.numel(), dtype=dtype, device=storage._col.device)
    return value


def check_indices(storage: SparseStorage) -> None:
    """For indices that are about to reach code that trusts them."""
    if can_read(storage._col):
        num_rows, num_cols = storage._sparse_sizes
        calls.inspect_pattern(None, storage._row_pointers(), storage._col, num_rows, num_cols)


def eye(
    num_rows: int,
    num_cols: int,
    has_value: bool,
    dtype: torch.dtype | None,
    device: torch.device | None,
) -> SparseStorage:
    col = torch.arange(min(num_rows, num_cols), device=device)
    rowptr = torch.arange(num_rows + 1, device=device).clamp(max=col.numel())
    value = torch.ones(col.numel(), dtype=dtype, device=device) if has_value else None
    return from_csr(rowptr, col, value, (num_rows, num_cols))


def from_dense(mat: Tensor, has_value: bool) -> SparseStorage:
    if mat.dim() < 2:
        raise ValueError(f"mat has shape {list(mat.shape)}, but it needs at least two dimensions")
    index = ((mat != 0).flatten(2).any(2) if mat.dim() > 2 else mat).nonzero()
    row, col = index[:, 0], index[:, 1]
    return from_coo(
        row, col, mat[row, col] if has_value else None, (mat.size(0), mat.size(1)), True
    )


def to_dense(storage: SparseStorage, dtype: torch.dtype | None) -> Tensor:
    """Of the entries that share a cell, the last one is kept."""
    num_rows, num_cols = storage._sparse_sizes
    ordered = storage._in_full_order()
    value = values_or_ones(ordered, dtype)
    row = calls.checked_index(ordered.row(), num_rows)
    col = calls.checked_index(ordered._col, num_cols)
    # The entries that lose go to an added row.
    row = row.where(differs_from_next(row, col), num_rows)
    shape = sizes(storage)
    shape[0] += 1
    dense = value.new_zeros(shape)
    dense[row, col] = value
    return dense[:num_rows]


def from_torch_coo(mat: Tensor, has_value: bool) -> SparseStorage:
    if mat.sparse_dim() != 2:
        raise ValueError(f"mat has {mat.sparse_dim()} sparse dimensions, but it must have two")
    mat = mat.coalesce()
    index, value = mat.indices(), mat.values() if has_value else None
    return SparseStorage(
        index[0], None, index[1], value, (mat.size(0), mat.size(1)),
        None, None, None, None, None, True, False,
    )  # fmt: skip


def from_torch_csr(mat: Tensor, has_value: bool) -> SparseStorage:
    return SparseStorage(
        None, mat.crow_indices(), mat.col_indices(), mat.values() if has_value else None,
        (mat.size(0), mat.size(1)), None, None, None, None, None, False, False,
    )  # fmt: skip


def to_torch_coo(storage: SparseStorage, dtype: torch.dtype | None) -> Tensor:
    row = calls.checked_index(storage.row(), storage._sparse_sizes[0])
    col = calls.checked_index(storage._col, storage._sparse_sizes[1])
    return torch.sparse_coo_tensor(
        torch.stack([row, col]), values_or_ones(storage, dtype), sizes(storage)
    )


def to_torch_csr(storage: SparseStorage, dtype: torch.dtype | None) -> Tensor:
    check_indices(storage)
    value = values_or_ones(storage, dtype)
    return torch.sparse_csr_tensor(
        storage._row_pointers(),
        storage._col,
        value,
        sizes(storage),
        dtype=value.dtype,
        device=value.device,
    )


def to_torch_csc(storage: SparseStorage, dtype: torch.dtype | None) -> Tensor:
    colptr, row, value = csc(storage)
    if value is None:
        value = values_or_ones(storage, dtype)
    return torch.sparse_csc_tensor(
        colptr, row, value, sizes(storage), dtype=value.dtype, device=value.device
    )
