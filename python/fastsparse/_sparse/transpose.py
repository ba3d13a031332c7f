"""Transposes and symmetric closures."""

from __future__ import annotations

import torch
from torch import Tensor

from .._ops.gather import take
from .._runtime.arguments import largest
from .build import from_coo, from_csr, from_parts
from .duplicates import coalesce
from .matrix import Matrix


def csc(matrix: Matrix) -> tuple[Tensor, Tensor, Tensor | None]:
    colptr, row, order = matrix.plan.transposed()
    value = matrix.value
    return colptr, row, None if value is None else take(value, order)


def transpose(matrix: Matrix) -> Matrix:
    num_rows, num_cols = matrix.plan.sizes
    if not matrix.plan.can_transpose_pointers():
        row, col = matrix.plan.col, matrix.plan.row()
        return from_parts(row, None, col, matrix.value, (num_cols, num_rows), False, True)
    colptr, row, value = csc(matrix)
    return from_csr(colptr, row, value, (num_cols, num_rows))


def to_symmetric(matrix: Matrix, reduce: str) -> Matrix:
    row, col, value = matrix.plan.row(), matrix.plan.col, matrix.value
    size = largest([matrix.plan.sizes[0], matrix.plan.sizes[1]])
    if value is not None:
        value = torch.cat([value, value])
    # An element and its mirror image get their terms in one order, and so round alike.
    low, high = torch.minimum(row, col), torch.maximum(row, col)
    both = from_coo(torch.cat([low, high]), torch.cat([high, low]), value, (size, size), False)
    return coalesce(both, reduce)
