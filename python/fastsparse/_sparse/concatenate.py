"""Matrices joined along rows, columns, both at once or a value axis."""

from __future__ import annotations

import torch
from torch import Tensor

from .._runtime.arguments import largest, narrowed_like, vector_of
from .build import from_coo, from_csr, inherit_caches
from .matrix import Matrix
from .properties import same_pattern
from .values import values_beside


def _offsets(lengths: list[int]) -> list[int]:
    """Where each part starts, and then the total."""
    offsets = [0]
    for length in lengths:
        offsets.append(offsets[-1] + length)
    return offsets


def _shifted(parts: list[Tensor], offsets: list[int]) -> Tensor:
    """Takes a fixed number of operations, as a mini-batch joins hundreds of small parts."""
    joined = torch.cat(parts)
    lengths = vector_of([part.numel() for part in parts], joined.device)
    shifts = vector_of(offsets[:-1], joined.device)
    shifted = joined + shifts.repeat_interleave(lengths, output_size=joined.numel())
    return narrowed_like(joined, shifted, offsets[-1])


def _values(parts: list[Matrix], dim: int) -> Tensor | None:
    """None if no part has values. Beside one that has, missing values count as ones."""
    for source in parts:
        value = source.value
        if value is not None:
            return torch.cat([values_beside(part, value) for part in parts], dim)
    return None


def _stack_rows(parts: list[Matrix], col: Tensor, num_cols: int) -> Matrix:
    ends = _shifted(
        [part.plan.rowptr()[1:] for part in parts],
        _offsets([part.plan.nnz() for part in parts]),
    )
    rowptr = torch.cat([ends.new_zeros(1), ends])
    return from_csr(rowptr, col, _values(parts, 0), (ends.numel(), num_cols))


def _side_by_side(parts: list[Matrix]) -> tuple[Tensor, int]:
    """The columns, and their number."""
    offsets = _offsets([part.plan.sizes[1] for part in parts])
    return _shifted([part.plan.col for part in parts], offsets), offsets[-1]


def _along_values(parts: list[Matrix], dim: int) -> Matrix:
    for part in parts[1:]:
        if part.value is None or not same_pattern(parts[0], part):
            raise ValueError(f"to be joined along axis {dim}, matrices need the same entries")
    return parts[0].with_value(_values(parts, dim - 1))


def cat(parts: list[Matrix], dims: list[int]) -> Matrix:
    if len(parts) == 0:
        raise ValueError("cat needs at least one matrix")
    axes = sorted([parts[0].axis_of(dim) for dim in dims])
    if axes == [0]:
        num_cols = largest([part.plan.sizes[1] for part in parts])
        out = _stack_rows(parts, torch.cat([part.plan.col for part in parts]), num_cols)
        return inherit_caches(out, parts, ["row", "rowcount"])
    if axes == [1]:
        num_rows = largest([part.plan.sizes[0] for part in parts])
        row = torch.cat([part.plan.row() for part in parts])
        col, num_cols = _side_by_side(parts)
        out = from_coo(row, col, _values(parts, 0), (num_rows, num_cols), False)
        return inherit_caches(out, parts, ["colptr", "colcount"])
    if axes == [0, 1]:
        col, num_cols = _side_by_side(parts)
        caches = ["row", "rowcount", "colptr", "colcount", "csr2csc", "csc2csr"]
        return inherit_caches(_stack_rows(parts, col, num_cols), parts, caches)
    if len(axes) != 1:
        raise ValueError(f"dim is {dims}, but it must be one axis or (0, 1)")
    return _along_values(parts, axes[0])
