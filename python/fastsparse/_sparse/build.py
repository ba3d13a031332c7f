"""Storages from parts. TorchScript cannot leave out constructor arguments; these fill them."""

from __future__ import annotations

from torch import Tensor

from ..storage import SparseStorage


def from_csr(
    rowptr: Tensor, col: Tensor, value: Tensor | None, sizes: tuple[int, int]
) -> SparseStorage:
    """For indices that are known to be valid and in order."""
    return SparseStorage(None, rowptr, col, value, sizes, None, None, None, None, None, True, True)


def from_coo(
    row: Tensor, col: Tensor, value: Tensor | None, sizes: tuple[int, int], is_sorted: bool
) -> SparseStorage:
    """For indices that are known to be valid."""
    return SparseStorage(
        row, None, col, value, sizes, None, None, None, None, None, is_sorted, True
    )
