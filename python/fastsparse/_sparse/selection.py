"""Submatrices: ranges, lists and masks of rows, columns, value axes or entries."""

from __future__ import annotations

import torch
from torch import Tensor

from .._ops.gather import gather, take
from .._ops.indices import checked_index
from .._runtime.arguments import (
    from_numpy,
    get_layout,
    index_vector,
    integer,
    narrowed_like,
    require_pair,
    require_tensor,
    size_from,
)
from .build import from_coo, from_csr, from_parts
from .matrix import Matrix
from .transpose import transpose
from .values import values_at


def _positions(idx: Tensor, size: int, matrix: Matrix) -> Tensor:
    """A checked int64 copy on the matrix's device. Negative positions count from the end."""
    idx = index_vector(idx, "idx", idx).to(matrix.plan.col.device, torch.int64)
    return checked_index(idx.where((idx >= 0) | (idx < -size), idx + size), size)


def _mask(mask: Tensor, size: int, matrix: Matrix) -> Tensor:
    mask = from_numpy(mask)
    require_tensor(mask, "mask")
    if mask.dtype != torch.bool:
        raise TypeError(f"mask has dtype {mask.dtype}, but it must be bool")
    if mask.dim() != 1 or mask.size(0) != size:
        raise IndexError(f"mask has shape {list(mask.shape)}, but it must be [{size}]")
    return mask.to(matrix.plan.col.device)


def _count_before(mask: Tensor) -> Tensor:
    """One element longer than the mask."""
    return torch.cat([mask.new_zeros(1), mask]).cumsum(0)


def _keep_entries(matrix: Matrix, mask: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
    entries, col = mask.nonzero().squeeze(1), matrix.plan.col
    rowptr = take(_count_before(mask), matrix.plan.rowptr()).to(col.dtype)
    return rowptr, take(col, entries), values_at(matrix, entries)


def _take_rows(matrix: Matrix, rows: Tensor) -> Matrix:
    rowptr, col = matrix.plan.rowptr(), matrix.plan.col
    starts = take(rowptr, rows)
    counts = take(rowptr, rows + 1) - starts
    new_rowptr = torch.cat([counts.new_zeros(1), counts]).cumsum(0)
    nnz = size_from(new_rowptr[-1])
    shifts = gather(starts - new_rowptr[:-1], 0, nnz, None, new_rowptr, None)
    entries = torch.arange(nnz, device=col.device) + shifts
    return from_csr(
        narrowed_like(col, new_rowptr, nnz),
        take(col, entries),
        values_at(matrix, entries),
        (rows.numel(), matrix.plan.sizes[1]),
    )


def _narrow_rows(matrix: Matrix, start: int, length: int) -> Matrix:
    rowptr, value = matrix.plan.rowptr().narrow(0, start, length + 1), matrix.value
    first = size_from(rowptr[0])
    nnz = size_from(rowptr[-1]) - first
    return from_csr(
        rowptr - first,
        matrix.plan.col.narrow(0, first, nnz).clone(),  # a view could be edited behind its back
        None if value is None else value.narrow(0, first, nnz),
        (length, matrix.plan.sizes[1]),
    )


def narrow(matrix: Matrix, dim: int, start: int, length: int) -> Matrix:
    dim = matrix.axis_of(dim)
    size, value = matrix.sizes()[dim], matrix.value
    start, length = integer(start, "start"), integer(length, "length")
    first = start + size if start < 0 else start
    if first < 0 or length < 0 or first + length > size:
        raise IndexError(f"start is {start} and length is {length}, but axis {dim} has size {size}")
    if dim == 0:
        return _narrow_rows(matrix, first, length)
    if dim == 1:
        is_inside = (matrix.plan.col >= first) & (matrix.plan.col <= first + length - 1)
        rowptr, col, kept = _keep_entries(matrix, is_inside)
        return from_csr(rowptr, col - first, kept, (matrix.plan.sizes[0], length))
    assert value is not None
    return matrix.with_value(value.narrow(dim - 1, first, length))


def diagonal_block(matrix: Matrix, start: tuple[int, int], length: tuple[int, int]) -> Matrix:
    """Undoes a diagonal `cat`. Raises if the rows have an entry outside the block."""
    require_pair(start, "start")
    require_pair(length, "length")
    rows = narrow(matrix, 0, start[0], length[0])
    return from_parts(
        None,
        rows.plan.rowptr(),
        rows.plan.col - start[1],
        rows.value,
        length,
        True,
        False,
    )


def index_select(matrix: Matrix, dim: int, idx: Tensor) -> Matrix:
    dim = matrix.axis_of(dim)
    idx, value = _positions(idx, matrix.sizes()[dim], matrix), matrix.value
    if dim == 0:
        return _take_rows(matrix, idx)
    if dim == 1:
        return transpose(_take_rows(transpose(matrix), idx))
    assert value is not None
    return matrix.with_value(gather(value, dim - 1, idx.numel(), idx, None, None))


def masked_select(matrix: Matrix, dim: int, mask: Tensor) -> Matrix:
    dim = matrix.axis_of(dim)
    mask = _mask(mask, matrix.sizes()[dim], matrix)
    if dim != 1:
        return index_select(matrix, dim, mask.nonzero().squeeze(1))
    rowptr, col, value = _keep_entries(matrix, take(mask, matrix.plan.col))
    numbers = _count_before(mask).to(col.dtype)
    new_sizes = (matrix.plan.sizes[0], size_from(numbers[-1]))
    return from_csr(rowptr, take(numbers, col), value, new_sizes)


def index_select_nnz(matrix: Matrix, idx: Tensor, layout: str | None) -> Matrix:
    entries = _positions(idx, matrix.plan.nnz(), matrix)
    if get_layout(layout) == "csc":
        entries = take(matrix.plan.csr2csc(), entries)
    row, col = take(matrix.plan.row(), entries), take(matrix.plan.col, entries)
    return from_coo(row, col, values_at(matrix, entries), matrix.plan.sizes, False)


def masked_select_nnz(matrix: Matrix, mask: Tensor, layout: str | None) -> Matrix:
    mask = _mask(mask, matrix.plan.nnz(), matrix)
    if get_layout(layout) == "csc":
        mask = take(mask, matrix.plan.csc2csr())
    rowptr, col, value = _keep_entries(matrix, mask)
    return from_csr(rowptr, col, value, matrix.plan.sizes)


def permute(matrix: Matrix, perm: Tensor) -> Matrix:
    perm = from_numpy(perm)
    require_tensor(perm, "perm")
    if matrix.plan.sizes[0] != matrix.plan.sizes[1]:
        raise ValueError(f"permute needs a square matrix, not {list(matrix.plan.sizes)}")
    return index_select(index_select(matrix, 0, perm), 1, perm)
