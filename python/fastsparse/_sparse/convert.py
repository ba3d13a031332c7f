"""Conversions to and from dense tensors and torch's sparse layouts."""

from __future__ import annotations

import torch
from torch import Tensor

from .._ops.gather import take
from .._ops.indices import checked_index, flatten_index, inspect_pattern
from .._runtime.arguments import integer, largest, require_tensor
from .._runtime.modes import can_read
from .._scatter.scatter import scatter_sum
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
    """Adds repeated entries in an order that never varies, which torch does only on a CPU."""
    num_rows, num_cols = matrix.plan.sizes
    value, shape = values_or_ones(matrix, dtype), matrix.sizes()
    is_16_bit = value.is_floating_point() and value.element_size() == 2  # these add in float32
    if value.is_cpu and can_read(value) and not is_16_bit:
        flat = flatten_index(matrix.plan.col, 0, num_cols).add_(matrix.plan.row(), alpha=num_cols)
        zeros = value.new_zeros([num_rows * num_cols] + shape[2:])  # noqa: RUF005
        return zeros.index_add_(0, flat, value).view(shape)
    matrix = in_full_order(matrix.with_value(value))
    value = values_or_ones(matrix, dtype)
    row, col = checked_index(matrix.plan.row(), num_rows), checked_index(matrix.plan.col, num_cols)
    # No size depends on the contents. The last entry of a position gets its sum, and the others go
    # to an added row.
    is_last = differs_from_next(row, col)
    position = is_last.cumsum(0) - is_last.long()
    sums = scatter_sum(value, position, 0, None, value.size(0))
    shape[0] = num_rows + 1
    dense = value.new_zeros(shape)
    dense[row.where(is_last, num_rows), col] = take(sums, position)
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
    """Repeated entries stay apart, since PyG takes means and maxima over them through this."""
    check_indices(matrix)
    value = values_or_ones(matrix, dtype)
    return torch.sparse_csr_tensor(
        matrix.plan.rowptr().clone(),
        matrix.plan.col.clone(),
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
