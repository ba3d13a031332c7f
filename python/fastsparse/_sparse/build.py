"""Storages from parts. TorchScript cannot leave out constructor arguments; these fill them."""

from __future__ import annotations

from torch import Tensor

from .._modes import can_keep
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


def _fill(storage: SparseStorage, key: str) -> Tensor:
    if key == "row":
        return storage.row()
    if key == "rowcount":
        return storage.rowcount()
    if key == "colptr":
        return storage.colptr()
    if key == "colcount":
        return storage.colcount()
    return storage.csr2csc() if key == "csr2csc" else storage.csc2csr()


def inherit_caches(
    out: SparseStorage, sources: list[SparseStorage], keys: list[str]
) -> SparseStorage:
    """Fills each of the named caches that every source has, as torch_sparse's results do."""
    if can_keep(out._col):
        for key in keys:
            is_common = True
            for source in sources:
                is_common = is_common and (
                    source.has_row() if key == "row" else key in source.cached_keys()
                )
            if is_common:
                _fill(out, key)
    return out
