"""Submatrices: ranges, lists and masks of rows, columns, value axes or entries."""

from __future__ import annotations

import torch
from torch import Tensor

from .._ops import calls
from ..storage import SparseStorage
from .arguments import get_layout, index_vector, narrowed_like
from .build import from_coo, from_csr
from .convert import axis_of, sizes
from .transpose import transpose


def _positions(idx: Tensor, size: int, storage: SparseStorage) -> Tensor:
    """A checked int64 copy on the matrix's device. Negative positions count from the end."""
    idx = index_vector(idx, "idx", idx).to(storage._col.device, torch.int64)
    return calls.checked_index(idx.where((idx >= 0) | (idx < -size), idx + size), size)


def _mask(mask: Tensor, size: int, storage: SparseStorage) -> Tensor:
    if mask.dtype != torch.bool:
        raise TypeError(f"mask has dtype {mask.dtype}, but it must be bool")
    if mask.dim() != 1 or mask.size(0) != size:
        raise IndexError(f"mask has shape {list(mask.shape)}, but it must be [{size}]")
    return mask.to(storage._col.device)


def _count_before(mask: Tensor) -> Tensor:
    """One element longer than the mask."""
    return torch.cat([mask.new_zeros(1), mask]).cumsum(0)


def _values_at(storage: SparseStorage, entries: Tensor) -> Tensor | None:
    value = storage._value
    return None if value is None else calls.take(value, entries)


def _keep_entries(storage: SparseStorage, mask: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
    entries, col = mask.nonzero().squeeze(1), storage._col
    rowptr = calls.take(_count_before(mask), storage._row_pointers()).to(col.dtype)
    return rowptr, calls.take(col, entries), _values_at(storage, entries)


def _take_rows(storage: SparseStorage, rows: Tensor) -> SparseStorage:
    rowptr, col = storage._row_pointers(), storage._col
    starts = calls.take(rowptr, rows)
    counts = calls.take(rowptr, rows + 1) - starts
    new_rowptr = torch.cat([counts.new_zeros(1), counts]).cumsum(0)
    nnz = int(new_rowptr[-1])
    shifts = calls.gather(starts - new_rowptr[:-1], 0, nnz, None, new_rowptr, None)
    entries = torch.arange(nnz, device=col.device) + shifts
    return from_csr(
        narrowed_like(col, new_rowptr, nnz),
        calls.take(col, entries),
        _values_at(storage, entries),
        (rows.numel(), storage._sparse_sizes[1]),
    )


def _narrow_rows(storage: SparseStorage, start: int, length: int) -> SparseStorage:
    rowptr, value = storage._row_pointers().narrow(0, start, length + 1), storage._value
    first = int(rowptr[0])
    nnz = int(rowptr[-1]) - first
    return from_csr(
        rowptr - first,
        storage._col.narrow(0, first, nnz),
        None if value is None else value.narrow(0, first, nnz),
        (length, storage._sparse_sizes[1]),
    )


def narrow(storage: SparseStorage, dim: int, start: int, length: int) -> SparseStorage:
    dim = axis_of(storage, dim)
    size, value = sizes(storage)[dim], storage._value
    first = start + size if start < 0 else start
    if first < 0 or length < 0 or first + length > size:
        raise IndexError(f"start is {start} and length is {length}, but axis {dim} has size {size}")
    if dim == 0:
        return _narrow_rows(storage, first, length)
    if dim == 1:
        is_inside = (storage._col >= first) & (storage._col <= first + length - 1)
        rowptr, col, kept = _keep_entries(storage, is_inside)
        return from_csr(rowptr, col - first, kept, (storage._sparse_sizes[0], length))
    assert value is not None
    return storage.set_value(value.narrow(dim - 1, first, length), "coo")


def diagonal_block(
    storage: SparseStorage, start: tuple[int, int], length: tuple[int, int]
) -> SparseStorage:
    """Undoes a diagonal `cat`. Raises if the rows have an entry outside the block."""
    rows = narrow(storage, 0, start[0], length[0])
    return SparseStorage(
        None, rows._row_pointers(), rows._col - start[1], rows._value, length,
        None, None, None, None, None, True, False,
    )  # fmt: skip


def index_select(storage: SparseStorage, dim: int, idx: Tensor) -> SparseStorage:
    dim = axis_of(storage, dim)
    idx, value = _positions(idx, sizes(storage)[dim], storage), storage._value
    if dim == 0:
        return _take_rows(storage, idx)
    if dim == 1:
        return transpose(_take_rows(transpose(storage), idx))
    assert value is not None
    return storage.set_value(calls.gather(value, dim - 1, idx.numel(), idx, None, None), "coo")


def masked_select(storage: SparseStorage, dim: int, mask: Tensor) -> SparseStorage:
    dim = axis_of(storage, dim)
    mask = _mask(mask, sizes(storage)[dim], storage)
    if dim != 1:
        return index_select(storage, dim, mask.nonzero().squeeze(1))
    rowptr, col, value = _keep_entries(storage, calls.take(mask, storage._col))
    numbers = _count_before(mask).to(col.dtype)
    new_sizes = (storage._sparse_sizes[0], int(numbers[-1]))
    return from_csr(rowptr, calls.take(numbers, col), value, new_sizes)


def index_select_nnz(storage: SparseStorage, idx: Tensor, layout: str | None) -> SparseStorage:
    entries = _positions(idx, storage._col.numel(), storage)
    if get_layout(layout) == "csc":
        entries = calls.take(storage.csr2csc(), entries)
    row, col = calls.take(storage.row(), entries), calls.take(storage._col, entries)
    return from_coo(row, col, _values_at(storage, entries), storage._sparse_sizes, False)


def masked_select_nnz(storage: SparseStorage, mask: Tensor, layout: str | None) -> SparseStorage:
    mask = _mask(mask, storage._col.numel(), storage)
    if get_layout(layout) == "csc":
        mask = calls.take(mask, storage.csc2csr())
    rowptr, col, value = _keep_entries(storage, mask)
    return from_csr(rowptr, col, value, storage._sparse_sizes)


def permute(storage: SparseStorage, perm: Tensor) -> SparseStorage:
    if storage._sparse_sizes[0] != storage._sparse_sizes[1]:
        raise ValueError(f"permute needs a square matrix, not {list(storage._sparse_sizes)}")
    return index_select(index_select(storage, 0, perm), 1, perm)
