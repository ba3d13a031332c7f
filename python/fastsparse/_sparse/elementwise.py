"""Sums and products of two sparse matrices, element by element. The result has the larger sizes."""

from __future__ import annotations

import torch
from torch import Tensor

from .._ops.gather import take
from .._runtime.arguments import largest
from .arithmetic import left_aligned
from .build import from_coo
from .duplicates import coalesce, differs_from_next
from .matrix import Matrix
from .values import values_beside, values_or_ones, with_room


def _overlaid(left: Matrix, right: Matrix, value: Tensor | None) -> Matrix:
    """The entries of both. At a shared position, those of `left` come first."""
    num_rows = largest([left.plan.sizes[0], right.plan.sizes[0]])
    num_cols = largest([left.plan.sizes[1], right.plan.sizes[1]])
    row, col = (
        torch.cat([left.plan.row(), right.plan.row()]),
        torch.cat([left.plan.col, right.plan.col]),
    )
    return from_coo(row, col, value, (num_rows, num_cols), False)


def _alike(left: Matrix, right: Matrix) -> tuple[Matrix, Matrix]:
    """If only one has values, the other gets ones."""
    first, second = left.value, right.value
    if first is not None and second is None:
        return left, right.with_value(with_room(values_beside(right, first)))
    if first is None and second is not None:
        return left.with_value(with_room(values_beside(left, second))), right
    return left, right


def union(left: Matrix, right: Matrix) -> Matrix:
    left, right = _alike(left, right)
    first, second = left.value, right.value
    value = None if first is None or second is None else torch.cat([first, second])
    return coalesce(_overlaid(left, right, value), "sum")


def difference(left: Matrix, right: Matrix) -> Matrix:
    """It has values even if neither matrix has."""
    left, right = _alike(left, right)
    first, second = values_or_ones(left, torch.float32), values_or_ones(right, torch.float32)
    dtype = torch.promote_types(first.dtype, second.dtype)
    return union(left.with_value(first), right.with_value(-second.to(dtype)))


def intersection(left: Matrix, right: Matrix) -> Matrix:
    left, right = _alike(left, right)
    left, right = coalesce(left, "sum"), coalesce(right, "sum")
    split = left.plan.nnz()
    both = _overlaid(
        left, right, torch.arange(split + right.plan.nnz(), device=left.plan.col.device)
    )
    row, col, source = both.plan.row(), both.plan.col, both.value
    assert source is not None
    shared = differs_from_next(row, col).logical_not().nonzero().squeeze(1)
    value, factor = left.value, right.value
    if value is not None and factor is not None:
        value = take(value, take(source, shared))
        factor = take(factor, take(source, shared + 1) - split)
        value = left_aligned(value, factor) * left_aligned(factor, value)
    return from_coo(take(row, shared), take(col, shared), value, both.plan.sizes, True)
