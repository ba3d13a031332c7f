"""Conversions to and from dense tensors and torch's sparse layouts."""

from __future__ import annotations

import torch
from torch import Tensor

from .._ops.dense import csr_to_dense
from .._ops.indices import checked_index, inspect_pattern
from .._runtime.arguments import integer, largest, require_tensor
from .._runtime.modes import can_read, is_recording
from .build import from_coo, from_csr, from_parts, in_full_order
from .duplicates import differs_from_next
from .matrix import Matrix
from .transpose import csc
from .values import values_or_ones


def check_indices(matrix: Matrix) -> None:
    """For indices that are about to reach code that trusts them."""
    if can_read(matrix.plan.col):
        num_rows, num_cols = matrix.plan.sizes
        inspect_pattern(None, matrix.plan.rowptr(), matrix.plan.col, num_rows, num_cols)


def eye(
    num_rows: int,
    num_cols: int,
    has_value: bool,
    dtype: torch.dtype | None,
    device: torch.device | None,
) -> Matrix:
    num_rows, num_cols = integer(num_rows, "M"), integer(num_cols, "N")
    col = torch.arange(-largest([-num_rows, -num_cols]), device=device)
    rowptr = torch.arange(num_rows + 1, device=device).clamp(max=col.numel())
    value = torch.ones(col.numel(), dtype=dtype, device=device) if has_value else None
    return from_csr(rowptr, col, value, (num_rows, num_cols))


def from_dense(mat: Tensor, has_value: bool) -> Matrix:
    require_tensor(mat, "mat")
    if mat.dim() < 2:
        raise ValueError(f"mat has shape {list(mat.shape)}, but it needs at least two dimensions")
    index = ((mat != 0).flatten(2).any(2) if mat.dim() > 2 else mat).nonzero()
    row, col = index[:, 0], index[:, 1]
    return from_coo(
        row, col, mat[row, col] if has_value else None, (mat.size(0), mat.size(1)), True
    )


def to_dense(matrix: Matrix, dtype: torch.dtype | None) -> Tensor:
    """Of the entries that share a cell, the last one is kept."""
    num_rows, num_cols = matrix.plan.sizes
    col = matrix.plan.col
    if col.is_cpu and not is_recording():  # a recorded program may be moved to another device
        return csr_to_dense(matrix.plan.rowptr(), col, values_or_ones(matrix, dtype), num_cols)
    ordered = in_full_order(matrix)
    value = values_or_ones(ordered, dtype)
    row = checked_index(ordered.plan.row(), num_rows)
    col = checked_index(ordered.plan.col, num_cols)
    # The entries that lose go to an added row.
    row = row.where(differs_from_next(row, col), num_rows)
    shape = matrix.sizes()
    shape[0] = num_rows + 1
    dense = value.new_zeros(shape)
    dense[row, col] = value
    return dense[:num_rows]


def _require_layout(mat: Tensor, layout: torch.layout) -> None:
    require_tensor(mat, "mat")
    if mat.layout != layout:
        raise TypeError(f"mat has the layout {mat.layout}, but it must be {layout}")


def from_torch_coo(mat: Tensor, has_value: bool) -> Matrix:
    _require_layout(mat, torch.sparse_coo)
    if mat.sparse_dim() != 2:
        raise ValueError(f"mat has {mat.sparse_dim()} sparse dimensions, but it must have two")
    mat = mat.coalesce()
    index, value = mat.indices(), mat.values() if has_value else None
    return from_parts(
        index[0],
        None,
        index[1],
        value,
        (mat.size(0), mat.size(1)),
        True,
        False,
    )


def from_torch_csr(mat: Tensor, has_value: bool) -> Matrix:
    _require_layout(mat, torch.sparse_csr)
    return from_parts(
        None,
        mat.crow_indices(),
        mat.col_indices(),
        mat.values() if has_value else None,
        (mat.size(0), mat.size(1)),
        False,
        False,
    )


def to_torch_coo(matrix: Matrix, dtype: torch.dtype | None) -> Tensor:
    row = checked_index(matrix.plan.row(), matrix.plan.sizes[0])
    col = checked_index(matrix.plan.col, matrix.plan.sizes[1])
    return torch.sparse_coo_tensor(
        torch.stack([row, col]), values_or_ones(matrix, dtype), matrix.sizes()
    )


def to_torch_csr(matrix: Matrix, dtype: torch.dtype | None) -> Tensor:
    check_indices(matrix)
    value = values_or_ones(matrix, dtype)
    return torch.sparse_csr_tensor(
        matrix.plan.rowptr(),
        matrix.plan.col,
        value,
        matrix.sizes(),
        dtype=value.dtype,
        device=value.device,
    )


def to_torch_csc(matrix: Matrix, dtype: torch.dtype | None) -> Tensor:
    colptr, row, value = csc(matrix)
    if value is None:
        value = values_or_ones(matrix, dtype)
    return torch.sparse_csc_tensor(
        colptr, row, value, matrix.sizes(), dtype=value.dtype, device=value.device
    )
