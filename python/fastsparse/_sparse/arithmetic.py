"""Element-wise arithmetic on the stored entries."""

from __future__ import annotations

from torch import Tensor

from .._ops import calls
from ..storage import SparseStorage


def at_entries(storage: SparseStorage, other: Tensor) -> Tensor:
    """The element of an (M, 1, ...) or (1, N, ...) tensor that meets each entry."""
    num_rows, num_cols = storage._sparse_sizes
    col = storage._col
    if other.dim() >= 2 and other.size(0) == num_rows and other.size(1) == 1:
        return calls.gather(other.squeeze(1), 0, col.numel(), None, storage._row_pointers(), None)
    if other.dim() >= 2 and other.size(0) == 1 and other.size(1) == num_cols:
        return calls.take(other.squeeze(0), col)
    raise ValueError(
        f"the dense operand has shape {list(other.shape)}, "
        f"but it must be [{num_rows}, 1, ...] or [1, {num_cols}, ...]"
    )


def scaled_values(storage: SparseStorage, other: Tensor) -> Tensor:
    factors, value = at_entries(storage, other), storage._value
    if value is None:
        return factors
    # Dense axes line up from the left, after the entries.
    for _ in range(value.dim() - factors.dim()):
        factors = factors.unsqueeze(-1)
    for _ in range(factors.dim() - value.dim()):
        value = value.unsqueeze(-1)
    return value * factors.to(value.dtype)
