"""Sums and products of two sparse matrices, cell by cell. The result has the larger sizes."""

from __future__ import annotations

import warnings

import torch
from torch import Tensor

from .._ops.gather import take
from .._runtime.arguments import largest
from .arithmetic import left_aligned
from .build import from_coo
from .duplicates import coalesce, differs_from_next
from .matrix import Matrix
from .values import values_or_ones


def _overlaid(left: Matrix, right: Matrix, value: Tensor | None) -> Matrix:
    """The entries of both. In a shared cell, those of `left` come first."""
    num_rows = largest([left.plan.sizes[0], right.plan.sizes[0]])
    num_cols = largest([left.plan.sizes[1], right.plan.sizes[1]])
    row, col = (
        torch.cat([left.plan.row(), right.plan.row()]),
        torch.cat([left.plan.col, right.plan.col]),
    )
    return from_coo(row, col, value, (num_rows, num_cols), False)


def union(left: Matrix, right: Matrix) -> Matrix:
    left_value, right_value = left.value, right.value
    value: Tensor | None = None
    if left_value is not None and right_value is not None:
        value = torch.cat([left_value, right_value])
    elif left_value is not None or right_value is not None:
        warnings.warn(
            "the sum has no values, because one of the matrices has none; "
            "give that one values with fill_value(1.0)",
            stacklevel=2,
        )
    return coalesce(_overlaid(left, right, value), "sum")


def difference(left: Matrix, right: Matrix) -> Matrix:
    """Missing values count as ones."""
    first, second = values_or_ones(left, torch.float32), values_or_ones(right, torch.float32)
    dtype = torch.promote_types(first.dtype, second.dtype)
    return union(left.with_value(first), right.with_value(-second.to(dtype)))


def intersection(left: Matrix, right: Matrix) -> Matrix:
    left, right = coalesce(left, "sum"), coalesce(right, "sum")
    split = left.plan.nnz()
    both = _overlaid(
        left, right, torch.arange(split + right.plan.nnz(), device=left.plan.col.device)
    )
    row, col, source = both.plan.row(), both.plan.col, both.value
    assert source is not None
    shared = differs_from_next(row, col).logical_not().nonzero().squeeze(1)
    value, factor = left.value, right.value
    if value is not None:
        value = take(value, take(source, shared))
    if factor is not None:
        factor = take(factor, take(source, shared + 1) - split)
        value = (
            factor if value is None else left_aligned(value, factor) * left_aligned(factor, value)
        )
    return from_coo(take(row, shared), take(col, shared), value, both.plan.sizes, True)
