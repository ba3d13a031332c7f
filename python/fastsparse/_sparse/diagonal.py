"""Reading and editing the positions (r, r + k)."""

from __future__ import annotations

import torch
from torch import Tensor

from .._ops import diagonal as operators
from .._ops.indices import checked_index
from .._ops.registration.library import composite_operator
from .._runtime.arguments import integer, largest, require_tensor_or_none
from .._scatter.scatter import scatter_sum
from .arithmetic import left_aligned
from .build import from_csr, inherit_caches
from .matrix import Matrix
from .values import dtype_holding, filled, lossless_dtype, values_beside, values_or_ones


def _edited(matrix: Matrix, edit: tuple[Tensor, Tensor, Tensor], has_value: bool) -> Matrix:
    value, rowptr, col = edit
    out = from_csr(rowptr, col, value if has_value else None, matrix.plan.sizes)
    return inherit_caches(out, [matrix], ["rowcount", "colcount"])


def _length(matrix: Matrix, k: int) -> int:
    num_rows, num_cols = matrix.plan.sizes
    return largest([0, -largest([-num_rows - min(k, 0), max(k, 0) - num_cols])])


def remove_diag(matrix: Matrix, k: int) -> Matrix:
    rowptr, num_cols = matrix.plan.rowptr(), matrix.plan.sizes[1]
    edit = operators.remove_diag(rowptr, matrix.plan.col, matrix.value, num_cols, integer(k, "k"))
    return _edited(matrix, edit, matrix.value is not None)


def set_diag(matrix: Matrix, values: Tensor | None, k: int) -> Matrix:
    require_tensor_or_none(values, "values")
    value, k = matrix.value, integer(k, "k")
    if values is not None:
        if value is None:
            value = values_beside(matrix, values)
        shape = [_length(matrix, k)] + list(value.shape[1:])  # noqa: RUF005 - for TorchScript
        if values.dim() > 0 and values.size(0) != shape[0] and values.size(0) != 1:
            raise ValueError(
                f"values has shape {list(values.shape)}, but diagonal {k} needs {shape}"
            )
        dtype = lossless_dtype(value, values)
        value, values = value.to(dtype), values.to(dtype).expand(shape)
    rowptr, num_cols = matrix.plan.rowptr(), matrix.plan.sizes[1]
    edit = operators.set_diag(rowptr, matrix.plan.col, value, num_cols, k, values)
    return _edited(matrix, edit, value is not None)


def fill_diag(matrix: Matrix, fill_value: float, k: int) -> Matrix:
    if not torch.jit.is_scripting():
        if isinstance(fill_value, Tensor):
            return set_diag(matrix, fill_value.to(matrix.plan.col.device).reshape(()), k)
    if matrix.value is None and fill_value == 1:
        return set_diag(matrix, None, k)
    value = values_or_ones(matrix, torch.float32)
    dtype = dtype_holding(fill_value, value.dtype)
    return set_diag(matrix.with_value(value), filled([], fill_value, dtype, value), k)


def get_diag(matrix: Matrix, k: int) -> Tensor:
    plan, k = matrix.plan, integer(k, "k")
    value = values_or_ones(matrix, torch.float32)
    is_off = (plan.row() if k == 0 else plan.row().long() + k) != plan.col
    terms = value.masked_fill(left_aligned(is_off, value), 0)
    sums = scatter_sum(terms, plan.row(), 0, None, plan.sizes[0])
    return sums[-min(k, 0) :].narrow(0, 0, _length(matrix, k))


def _get_diag(rowptr: Tensor, col: Tensor, value: Tensor, num_cols: int, offset: int = 0) -> Tensor:
    col = checked_index(col, num_cols)
    return get_diag(from_csr(rowptr, col, value, (rowptr.numel() - 1, num_cols)), offset)


composite_operator(
    "get_diag(Tensor rowptr, Tensor col, Tensor value, SymInt num_cols, int offset=0) -> Tensor",
    _get_diag,
)
