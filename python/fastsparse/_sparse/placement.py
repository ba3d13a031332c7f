"""Copies of a matrix, on its own device or another."""

from __future__ import annotations

import torch
from torch import Tensor

from .._plan.plan import TensorMap
from .build import from_parts
from .matrix import Matrix


def mapped(matrix: Matrix, function: TensorMap) -> Matrix:
    value = matrix.value
    return Matrix(matrix.plan.map(function), None if value is None else function(value))


def copy_to(matrix: Matrix, device: torch.device, non_blocking: bool) -> Matrix:
    if not torch.jit.is_scripting() and not torch.compiler.is_compiling():
        return mapped(matrix, _copier(device, non_blocking))
    # Compiled code leaves the lazy arrays behind: reading one would specialise it on them.
    plan, value = matrix.plan, matrix.value
    rowptr = plan.known_rowptr
    rows = (plan.row() if rowptr is None else rowptr).to(device, None, non_blocking, True)
    return from_parts(
        rows if rowptr is None else None,
        None if rowptr is None else rows,
        plan.col.to(device, None, non_blocking, True),
        None if value is None else value.to(device, None, non_blocking, True),
        plan.sizes,
        True,
        True,
    )


def _copier(device: torch.device, non_blocking: bool) -> TensorMap:
    return lambda tensor: tensor.to(device, None, non_blocking, True)


def move_to(matrix: Matrix, device: torch.device, non_blocking: bool) -> Matrix:
    col = matrix.plan.col
    is_there = col.new_empty(0).to(device).device == col.device
    return matrix if is_there else copy_to(matrix, device, non_blocking)


def defining_tensors(matrix: Matrix) -> list[Tensor]:
    """Those from which the others can be derived."""
    plan = matrix.plan
    rows = plan.known_row if plan.known_rowptr is None else plan.known_rowptr
    return [tensor for tensor in (rows, plan.col, matrix.value) if tensor is not None]
