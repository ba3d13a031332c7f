"""The values of a matrix: their order, their dtype, and their stand-ins."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from .._ops.gather import take
from .matrix import Matrix


def _holds(dtype: torch.dtype, number: float) -> bool:
    """Whether `number` is neither truncated nor wrapped in `dtype`. TorchScript has no iinfo."""
    for whole, low, end in [
        (torch.bool, 0.0, 2.0),
        (torch.uint8, 0.0, 2.0**8),
        (torch.int8, -(2.0**7), 2.0**7),
        (torch.int16, -(2.0**15), 2.0**15),
        (torch.int32, -(2.0**31), 2.0**31),
        (torch.int64, -(2.0**63), 2.0**63),
    ]:
        if dtype == whole:
            return number >= low and number < end and math.floor(number) == number
    return True


def filled(shape: list[int], number: float, dtype: torch.dtype | None, like: Tensor) -> Tensor:
    """`torch.full`, but a tensor that stands for the number keeps its derivatives."""
    if not torch.jit.is_scripting():
        if isinstance(number, Tensor):
            if dtype is None and number.is_floating_point():
                dtype = torch.get_default_dtype()
            return number.to(like.device, dtype).reshape(()).expand(shape).clone()
    if dtype is not None and not _holds(dtype, number):
        raise ValueError(f"fill_value is {number}, which the dtype {dtype} cannot hold")
    return torch.full(shape, number, dtype=dtype, device=like.device)


def dtype_holding(number: float, dtype: torch.dtype) -> torch.dtype:
    """`dtype` if it can hold the number, and else int64 or float32."""
    if _holds(dtype, number):
        return dtype
    return torch.int64 if _holds(torch.int64, number) else torch.float32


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


def values_beside(matrix: Matrix, other: Tensor) -> Tensor:
    """The values, or else ones with the dtype and the dense axes of the values `other`."""
    value = matrix.value
    if value is None:
        return other.new_ones([matrix.plan.nnz()] + list(other.shape[1:]))  # noqa: RUF005
    return value


def with_room(value: Tensor) -> Tensor:
    """Widens bool and narrow integers, to which ones could not be added without wrapping."""
    return value.to(torch.promote_types(value.dtype, torch.int32))


def values_at(matrix: Matrix, entries: Tensor) -> Tensor | None:
    value = matrix.value
    return None if value is None else take(value, entries)


def lossless_dtype(preferred: Tensor, other: Tensor) -> torch.dtype:
    """That of `preferred` if it is floating and `other` is real, and else the promoted one."""
    if preferred.is_floating_point() and not other.is_complex():
        return preferred.dtype
    return torch.promote_types(preferred.dtype, other.dtype)
