"""Comparisons and statistics that end in a Python value."""

from __future__ import annotations

import torch
from torch import Tensor

from ..storage import SparseStorage
from .transpose import transpose


def ratio(numerator: float, denominator: float) -> float:
    """0 for an empty matrix."""
    return numerator / denominator if denominator > 0 else 0.0


def density(storage: SparseStorage) -> float:
    num_rows, num_cols = storage._sparse_sizes
    return ratio(float(storage._col.numel()), float(num_rows) * float(num_cols))


def average_length(storage: SparseStorage, dim: int) -> float:
    return ratio(float(storage._col.numel()), float(storage._sparse_sizes[dim]))


def _distances(storage: SparseStorage) -> Tensor:
    return (storage.row() - storage._col).abs()


def bandwidth(storage: SparseStorage) -> int:
    return int(_distances(storage).max()) if storage._col.numel() > 0 else 0


def average_bandwidth(storage: SparseStorage) -> float:
    return ratio(float(_distances(storage).sum()), float(storage._col.numel()))


def bandwidth_proportion(storage: SparseStorage, limit: int) -> float:
    return ratio(float((_distances(storage) <= limit).sum()), float(storage._col.numel()))


def same_pattern(left: SparseStorage, right: SparseStorage) -> bool:
    return (
        list(left._sparse_sizes) == list(right._sparse_sizes)
        and torch.equal(left._col, right._col)
        and torch.equal(left.row(), right.row())
    )


def equal(left: SparseStorage, right: SparseStorage) -> bool:
    left, right = left._in_full_order(), right._in_full_order()
    left_value, right_value = left._value, right._value
    if left_value is not None and right_value is not None:
        return same_pattern(left, right) and torch.equal(left_value, right_value)
    return left_value is None and right_value is None and same_pattern(left, right)


def is_symmetric(storage: SparseStorage) -> bool:
    num_rows, num_cols = storage._sparse_sizes
    return num_rows == num_cols and equal(storage, transpose(storage))
