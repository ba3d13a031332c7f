"""Element-wise arithmetic on the stored entries."""

from __future__ import annotations

import torch
from torch import Tensor

from .._ops import calls
from ..storage import SparseStorage
from .arguments import get_layout


def _require_tensor(other: Tensor) -> None:
    if not isinstance(other, Tensor):
        raise TypeError(
            "the dense operand must be a Tensor; to apply one number to every entry, pass it to "
            "add_nnz or mul_nnz as a tensor"
        )


def at_entries(storage: SparseStorage, other: Tensor) -> Tensor:
    """The element of an (M, 1, ...) or (1, N, ...) tensor that meets each entry."""
    num_rows, num_cols = storage._sparse_sizes
    col = storage._col
    _require_tensor(other)
    if other.dim() >= 2 and other.size(0) == num_rows and other.size(1) == 1:
        return calls.gather(other.squeeze(1), 0, col.numel(), None, storage._row_pointers(), None)
    if other.dim() >= 2 and other.size(0) == 1 and other.size(1) == num_cols:
        return calls.take(other.squeeze(0), col)
    raise ValueError(
        f"the dense operand has shape {list(other.shape)}, "
        f"but it must be [{num_rows}, 1, ...] or [1, {num_cols}, ...]"
    )


def in_row_order(storage: SparseStorage, other: Tensor, layout: str | None) -> Tensor:
    """`other` broadcasts against the values, and lists the entries in the order of `layout`."""
    value, nnz = storage._value, storage._col.numel()
    _require_tensor(other)
    if value is not None and other.dim() <= value.dim():
        other = torch.broadcast_tensors(value, other)[1]
    elif other.dim() == 0 or other.size(0) == 1:
        other = other.expand([nnz] + list(other.shape[1:]))  # noqa: RUF005
    if other.size(0) != nnz:
        raise ValueError(f"other has shape {list(other.shape)}, but there are {nnz} entries")
    other = other.to(storage._col.device)
    return calls.take(other, storage.csc2csr()) if get_layout(layout) == "csc" else other


def left_aligned(tensor: Tensor, other: Tensor) -> Tensor:
    """Dense axes line up from the left, after the entries."""
    for _ in range(other.dim() - tensor.dim()):
        tensor = tensor.unsqueeze(-1)
    return tensor


def combine(
    storage: SparseStorage, operand: Tensor, multiplies: bool, in_place: bool
) -> SparseStorage:
    """Adds or multiplies by one operand per entry. Values keep their dtype; none count as ones."""
    value = storage._value
    if value is None:
        # The operand may be the caller's own tensor, which a later in-place call must not reach.
        value = operand.clone() if multiplies else operand + 1
    else:
        operand = left_aligned(operand, value).to(value.dtype)
        value = left_aligned(value, operand)
        if in_place:
            value = value.mul_(operand) if multiplies else value.add_(operand)
        else:
            value = value * operand if multiplies else value + operand
    return storage.set_value_(value, "coo") if in_place else storage.set_value(value, "coo")
