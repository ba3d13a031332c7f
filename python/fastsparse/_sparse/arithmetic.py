"""Element-wise arithmetic on the stored entries."""

from __future__ import annotations

import numbers
from typing import Any

import torch
from torch import Tensor

from .._ops.gather import gather, take
from .._runtime.arguments import get_layout
from .matrix import Matrix
from .values import dtype_holding, lossless_dtype, values_or_ones, with_room


def _require_tensor(other: Tensor) -> None:
    if not isinstance(other, Tensor):
        raise TypeError(
            "other must be a Tensor; to apply one number to every entry, use add_nnz or mul_nnz"
        )


def at_entries(matrix: Matrix, other: Tensor) -> Tensor:
    """The element of an (M, 1, ...) or (1, N, ...) tensor that meets each entry."""
    num_rows, num_cols = matrix.plan.sizes
    col = matrix.plan.col
    _require_tensor(other)
    if other.dim() >= 2 and other.size(0) == num_rows and other.size(1) == 1:
        return gather(other.squeeze(1), 0, col.numel(), None, matrix.plan.rowptr(), None)
    if other.dim() >= 2 and other.size(0) == 1 and other.size(1) == num_cols:
        return take(other.squeeze(0), col)
    raise ValueError(
        f"the dense operand has shape {list(other.shape)}, "
        f"but it must be [{num_rows}, 1, ...] or [1, {num_cols}, ...]"
    )


def is_number(other: Any) -> bool:
    """A tensor without axes is one too."""
    if isinstance(other, Tensor):
        return other.dim() == 0
    return isinstance(other, (numbers.Complex, torch.SymInt, torch.SymFloat))


def scale(matrix: Matrix, number: Any, in_place: bool) -> Matrix:
    value = values_or_ones(matrix, torch.float32)
    # torch would wrap a whole number into the dtype of the values.
    if isinstance(number, Tensor):
        value = value.to(lossless_dtype(value, number))
    elif isinstance(number, numbers.Integral) and not value.is_floating_point():
        value = value.to(dtype_holding(int(number), value.dtype))
    if in_place and torch.result_type(value, number) == value.dtype:
        return matrix.with_value(value.mul_(number))
    return matrix.with_value(value * number)


def negate(matrix: Matrix) -> Matrix:
    return matrix.with_value(-values_or_ones(matrix, torch.float32))


def subtract(matrix: Matrix, other: Tensor) -> Matrix:
    operand = at_entries(matrix, other)
    value = values_or_ones(matrix, torch.promote_types(operand.dtype, torch.float32))
    difference = left_aligned(value, operand) - left_aligned(operand, value)
    return matrix.with_value(difference.to(lossless_dtype(value, operand)))


def divide(matrix: Matrix, other: Any) -> Matrix:
    if is_number(other):
        return matrix.with_value(values_or_ones(matrix, torch.float32) / other)
    divisors = at_entries(matrix, other)
    value = values_or_ones(matrix, torch.promote_types(divisors.dtype, torch.float32))
    quotient = left_aligned(value, divisors) / left_aligned(divisors, value)
    return matrix.with_value(quotient.to(lossless_dtype(value, quotient)))


def _number_beside(value: Tensor | None, number: float, device: torch.device) -> Tensor:
    """In a dtype that neither wraps it nor rounds it to half precision."""
    if not torch.jit.is_scripting():
        if not is_number(number):
            raise TypeError(f"other must be a Tensor or a number, not {type(number).__name__}")
    like = torch.empty(0, dtype=torch.float32 if value is None else value.dtype)
    dtype = dtype_holding(number, (like * number).dtype)  # Dynamo cannot trace result_type
    if like.is_floating_point():
        dtype = torch.promote_types(dtype, torch.float32)
    return torch.full([], number, dtype=dtype, device=device)


def in_row_order(matrix: Matrix, other: Tensor | float, layout: str | None) -> Tensor:
    """`other` broadcasts against the values, and lists the entries in the order of `layout`."""
    value, nnz = matrix.value, matrix.plan.nnz()
    device = matrix.plan.col.device
    if isinstance(other, Tensor):
        operand = other
    else:
        operand = _number_beside(value, other, device)
        layout = "coo" if layout is None else layout  # a number has no order to warn about
    if value is not None and operand.dim() <= value.dim():
        operand = torch.broadcast_tensors(value, operand)[1]
    elif operand.dim() == 0 or operand.size(0) == 1:
        operand = operand.expand([nnz] + list(operand.shape[1:]))  # noqa: RUF005
    if operand.size(0) != nnz:
        raise ValueError(f"other has shape {list(operand.shape)}, but there are {nnz} entries")
    operand = operand.to(device)
    return take(operand, matrix.plan.csc2csr()) if get_layout(layout) == "csc" else operand


def left_aligned(tensor: Tensor, other: Tensor) -> Tensor:
    """Dense axes line up from the left, after the entries."""
    for _ in range(other.dim() - tensor.dim()):
        tensor = tensor.unsqueeze(-1)
    return tensor


def combine(matrix: Matrix, operand: Tensor, multiplies: bool, in_place: bool) -> Matrix:
    """Adds or multiplies by one operand per entry. Missing values count as ones.

    Floating values keep their dtype, and the others are promoted.
    """
    value = matrix.value
    if value is None:
        # The operand may be the caller's own tensor, which a later in-place call must not reach.
        return matrix.with_value(operand.clone() if multiplies else with_room(operand) + 1)
    dtype = lossless_dtype(value, operand)
    # Only the result is rounded: the operand may lie outside the range of float16 values.
    operand, value = left_aligned(operand, value), left_aligned(value, operand).to(dtype)
    if in_place:
        return matrix.with_value(value.mul_(operand) if multiplies else value.add_(operand))
    return matrix.with_value((value * operand if multiplies else value + operand).to(dtype))
