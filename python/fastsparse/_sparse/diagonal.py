"""Reading and editing the cells (r, r + k)."""

from __future__ import annotations

import warnings

import torch
from torch import Tensor

from .._ops import diagonal as operators
from .._runtime.arguments import integer, require_tensor_or_none
from .build import from_csr, inherit_caches
from .matrix import Matrix
from .values import filled


def _edited(matrix: Matrix, edit: tuple[Tensor, Tensor, Tensor]) -> Matrix:
    value, rowptr, col = edit
    out = from_csr(rowptr, col, None if matrix.value is None else value, matrix.plan.sizes)
    return inherit_caches(out, [matrix], ["rowcount", "colcount"])


def _shape_of_values(matrix: Matrix, value: Tensor, k: int) -> list[int]:
    num_rows, num_cols = matrix.plan.sizes
    length = max(min(num_rows + min(k, 0), num_cols - max(k, 0)), 0)
    return [length] + list(value.shape[1:])  # noqa: RUF005 - TorchScript cannot unpack


def _warn_of_lost_diagonal() -> None:
    warnings.warn(
        "the values for the diagonal are dropped, because the matrix has none; "
        "give it values with fill_value(1.0)",
        stacklevel=2,
    )


def remove_diag(matrix: Matrix, k: int) -> Matrix:
    rowptr, num_cols = matrix.plan.rowptr(), matrix.plan.sizes[1]
    return _edited(
        matrix,
        operators.remove_diag(rowptr, matrix.plan.col, matrix.value, num_cols, integer(k, "k")),
    )


def set_diag(matrix: Matrix, values: Tensor | None, k: int) -> Matrix:
    require_tensor_or_none(values, "values")
    value, k = matrix.value, integer(k, "k")
    if value is None and values is not None:
        _warn_of_lost_diagonal()
    diagonal: Tensor | None = None
    if value is not None and values is not None:
        shape = _shape_of_values(matrix, value, k)
        if values.dim() > 0 and values.size(0) != shape[0] and values.size(0) != 1:
            raise ValueError(
                f"values has shape {list(values.shape)}, but diagonal {k} needs {shape}"
            )
        diagonal = values.to(value.dtype).expand(shape)
    rowptr, num_cols = matrix.plan.rowptr(), matrix.plan.sizes[1]
    return _edited(
        matrix, operators.set_diag(rowptr, matrix.plan.col, value, num_cols, k, diagonal)
    )


def fill_diag(matrix: Matrix, fill_value: float, k: int) -> Matrix:
    value = matrix.value
    if value is None:
        if fill_value != 1:
            _warn_of_lost_diagonal()
        return set_diag(matrix, None, k)
    return set_diag(matrix, filled([], fill_value, value.dtype, value), k)


def get_diag(matrix: Matrix, k: int) -> Tensor:
    col, value = matrix.plan.col, matrix.value
    if value is None:
        value = torch.ones_like(col, dtype=torch.float32)
    return operators.get_diag(
        matrix.plan.rowptr(), col, value, matrix.plan.sizes[1], integer(k, "k")
    )
