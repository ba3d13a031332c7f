"""Copies of a matrix, on its own device or another."""

from __future__ import annotations

import torch
from torch import Tensor

from .._pattern import TensorMap
from .build import from_parts
from .matrix import Matrix


def mapped(matrix: Matrix, function: TensorMap) -> Matrix:
    value = matrix.value
    return Matrix(matrix.pattern.map(function), None if value is None else function(value))


def copy_to(matrix: Matrix, device: torch.device, non_blocking: bool) -> Matrix:
    if not torch.jit.is_scripting() and not torch.compiler.is_compiling():
        return mapped(matrix, _copier(device, non_blocking))
    # Compiled code leaves the lazy arrays behind: reading one would specialise it on them.
    pattern, value = matrix.pattern, matrix.value
    rowptr = pattern.known_rowptr
    rows = (pattern.row() if rowptr is None else rowptr).to(device, None, non_blocking, True)
    return from_parts(
        rows if rowptr is None else None,
        None if rowptr is None else rows,
        pattern.col.to(device, None, non_blocking, True),
        None if value is None else value.to(device, None, non_blocking, True),
        pattern.sizes,
        True,
        True,
    )


def _copier(device: torch.device, non_blocking: bool) -> TensorMap:
    return lambda tensor: tensor.to(device, None, non_blocking, True)


def move_to(matrix: Matrix, device: torch.device, non_blocking: bool) -> Matrix:
    col = matrix.pattern.col
    is_there = col.new_empty(0).to(device).device == col.device
    return matrix if is_there else copy_to(matrix, device, non_blocking)


def defining_tensors(matrix: Matrix) -> list[Tensor]:
    """Those from which the others can be derived."""
    pattern = matrix.pattern
    rows = pattern.known_row if pattern.known_rowptr is None else pattern.known_rowptr
    return [tensor for tensor in (rows, pattern.col, matrix.value) if tensor is not None]
