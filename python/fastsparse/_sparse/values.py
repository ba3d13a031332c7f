"""The values of a matrix: their order, their dtype, and their stand-ins."""

from __future__ import annotations

import torch
from torch import Tensor

from .._ops.gather import take
from .._runtime.arguments import entry_values, get_layout
from .matrix import Matrix


def set_value(matrix: Matrix, value: Tensor | None, layout: str | None) -> Matrix:
    value = entry_values(value, matrix.plan.col)
    if value is not None and get_layout(layout) == "csc":
        value = take(value, matrix.plan.csc2csr())
    return Matrix(matrix.plan, value)


def filled(shape: list[int], number: float, dtype: torch.dtype | None, like: Tensor) -> Tensor:
    """`torch.full`, but a tensor that stands for the number keeps its derivatives."""
    if not torch.jit.is_scripting():
        if isinstance(number, Tensor):
            if dtype is None and number.is_floating_point():
                dtype = torch.get_default_dtype()
            return number.to(like.device, dtype).reshape(()).expand(shape).clone()
    return torch.full(shape, number, dtype=dtype, device=like.device)


def cast(matrix: Matrix, dtype: torch.dtype, non_blocking: bool) -> Matrix:
    if not torch.jit.is_scripting():
        if not isinstance(dtype, torch.dtype):
            raise TypeError(f"dtype must be a torch.dtype, not {type(dtype).__name__}")
    value = matrix.value
    if value is None or value.dtype == dtype:
        return matrix
    return Matrix(matrix.plan, value.to(dtype, non_blocking))


def values_or_ones(matrix: Matrix, dtype: torch.dtype | None) -> Tensor:
    value = matrix.value
    if value is None:
        return torch.ones(matrix.plan.nnz(), dtype=dtype, device=matrix.plan.col.device)
    return value


def values_at(matrix: Matrix, entries: Tensor) -> Tensor | None:
    value = matrix.value
    return None if value is None else take(value, entries)


def lossless_dtype(preferred: Tensor, other: Tensor) -> torch.dtype:
    """That of `preferred` if it is floating and `other` is real, and else the promoted one."""
    if preferred.is_floating_point() and not other.is_complex():
        return preferred.dtype
    return torch.promote_types(preferred.dtype, other.dtype)
