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
    num_rows, num_cols = matrix.plan.sizes
    return ratio(float(matrix.plan.nnz()), float(num_rows) * float(num_cols))


def average_length(matrix: Matrix, dim: int) -> float:
    return ratio(float(matrix.plan.nnz()), float(matrix.plan.sizes[dim]))


def _distances(matrix: Matrix) -> Tensor:
    return (matrix.plan.row() - matrix.plan.col).abs()


def bandwidth(matrix: Matrix) -> int:
    return int(_distances(matrix).max()) if matrix.plan.nnz() > 0 else 0


def average_bandwidth(matrix: Matrix) -> float:
    return ratio(float(_distances(matrix).sum()), float(matrix.plan.nnz()))


def bandwidth_proportion(matrix: Matrix, limit: int) -> float:
    return ratio(float((_distances(matrix) <= limit).sum()), float(matrix.plan.nnz()))


def same_pattern(left: Matrix, right: Matrix) -> bool:
    return (
        list(left.plan.sizes) == list(right.plan.sizes)
        and torch.equal(left.plan.col, right.plan.col)
        and torch.equal(left.plan.row(), right.plan.row())
    )


def equal(left: Matrix, right: Matrix) -> bool:
    left, right = in_full_order(left), in_full_order(right)
    left_value, right_value = left.value, right.value
    if left_value is not None and right_value is not None:
        return same_pattern(left, right) and torch.equal(left_value, right_value)
    return left_value is None and right_value is None and same_pattern(left, right)


def is_symmetric(matrix: Matrix) -> bool:
    num_rows, num_cols = matrix.plan.sizes
    return num_rows == num_cols and equal(matrix, transpose(matrix))
