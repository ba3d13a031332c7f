"""The private fields of torch_sparse's SparseStorage, which programs read and assign."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torch import Tensor


class _Cached:
    """None until it is computed. It follows from the indices, so assigning it changes nothing."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name.removeprefix("_")

    def __get__(self, storage: Any, owner: type) -> Any:
        if storage is None:
            return self
        plan = storage._plan
        return plan.array(self._name).clone() if plan.has(self._name) else None

    def __set__(self, storage: Any, array: Tensor | None) -> None:
        pass


class StorageFields:
    """Assigning an index or the sizes parts this storage from its copies."""

    _unchecked: Any
    _lend: Callable[[str], Tensor]
    _assign: Callable[[dict[str, Tensor], tuple[int, int] | None], None]
    _rowcount, _colptr, _colcount, _csr2csc, _csc2csr = (_Cached() for _ in range(5))

    @property
    def _row(self) -> Tensor:
        """Programs read this field where torch_sparse happens to fill it, so it is never None."""
        return self._lend("row")

    @_row.setter
    def _row(self, row: Tensor | None) -> None:
        if row is not None:
            self._assign({"row": row}, None)

    @property
    def _rowptr(self) -> Tensor | None:
        return self._lend("rowptr") if self._unchecked.shows_rowptr else None

    @_rowptr.setter
    def _rowptr(self, rowptr: Tensor | None) -> None:
        if rowptr is not None:
            self._assign({"rowptr": rowptr}, None)
        self._unchecked.shows_rowptr = rowptr is not None

    @property
    def _col(self) -> Tensor:
        return self._lend("col")

    @_col.setter
    def _col(self, col: Tensor) -> None:
        self._assign({"col": col}, None)

    @property
    def _sparse_sizes(self) -> tuple[int, int]:
        return self._unchecked.sizes

    @_sparse_sizes.setter
    def _sparse_sizes(self, sizes: tuple[int, int]) -> None:
        self._assign({}, sizes)
