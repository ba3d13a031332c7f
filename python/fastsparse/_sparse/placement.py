"""Copies of a matrix, on its own device or another."""

from __future__ import annotations

import torch
from torch import Tensor

from .._plan.plan import new_plan
from .matrix import Matrix


def with_tensors(matrix: Matrix, tensors: list[Tensor]) -> Matrix:
    """The same matrix on copies of its `defining_tensors`, which may not have arrived yet."""
    old = matrix.plan
    if old.known_rowptr is None:
        plan = new_plan(tensors[0], None, tensors[1], old.sizes)
    else:
        plan = new_plan(None, tensors[0], tensors[1], old.sizes)
    plan.shows_rowptr = old.shows_rowptr
    return Matrix(plan, tensors[2] if len(tensors) > 2 else None)


def defining_tensors(matrix: Matrix) -> list[Tensor]:
    """The pointers, or without them the rows; the columns; and any values."""
    plan, value = matrix.plan, matrix.value
    rows = plan.row() if plan.known_rowptr is None else plan.rowptr()
    return [rows, plan.col] if value is None else [rows, plan.col, value]


def copy_to(matrix: Matrix, device: torch.device, non_blocking: bool) -> Matrix:
    copies = [part.to(device, None, non_blocking, True) for part in defining_tensors(matrix)]
    return with_tensors(matrix, copies)


def move_to(matrix: Matrix, device: torch.device, non_blocking: bool) -> Matrix:
    col = matrix.plan.col
    is_there = col.new_empty(0).to(device).device == col.device
    return matrix if is_there else copy_to(matrix, device, non_blocking)
