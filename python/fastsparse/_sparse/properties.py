"""Comparisons and statistics that end in a Python value."""

from __future__ import annotations

import torch
from torch import Tensor

from .build import in_full_order
from .matrix import Matrix
from .transpose import transpose


def ratio(numerator: float, denominator: float) -> float:
    """0 for an empty matrix."""
    return numerator / denominator if denominator > 0 else 0.0


def density(matrix: Matrix) -> float:
    num_rows, num_cols = matrix.pattern.sizes
    return ratio(float(matrix.pattern.nnz()), float(num_rows) * float(num_cols))


def average_length(matrix: Matrix, dim: int) -> float:
    return ratio(float(matrix.pattern.nnz()), float(matrix.pattern.sizes[dim]))


def _distances(matrix: Matrix) -> Tensor:
    return (matrix.pattern.row() - matrix.pattern.col).abs()


def bandwidth(matrix: Matrix) -> int:
    return int(_distances(matrix).max()) if matrix.pattern.nnz() > 0 else 0


def average_bandwidth(matrix: Matrix) -> float:
    return ratio(float(_distances(matrix).sum()), float(matrix.pattern.nnz()))


def bandwidth_proportion(matrix: Matrix, limit: int) -> float:
    return ratio(float((_distances(matrix) <= limit).sum()), float(matrix.pattern.nnz()))


def same_pattern(left: Matrix, right: Matrix) -> bool:
    return (
        list(left.pattern.sizes) == list(right.pattern.sizes)
        and torch.equal(left.pattern.col, right.pattern.col)
        and torch.equal(left.pattern.row(), right.pattern.row())
    )


def equal(left: Matrix, right: Matrix) -> bool:
    left, right = in_full_order(left), in_full_order(right)
    left_value, right_value = left.value, right.value
    if left_value is not None and right_value is not None:
        return same_pattern(left, right) and torch.equal(left_value, right_value)
    return left_value is None and right_value is None and same_pattern(left, right)


def is_symmetric(matrix: Matrix) -> bool:
    num_rows, num_cols = matrix.pattern.sizes
    return num_rows == num_cols and equal(matrix, transpose(matrix))
