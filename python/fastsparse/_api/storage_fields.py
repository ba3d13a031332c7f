"""The private fields of torch_sparse's SparseStorage, which programs read and assign."""

from __future__ import annotations

from torch import Tensor

from .._sparse.matrix import Matrix


class StorageFields:
    """Assigning an index or the sizes gives this storage a pattern of its own."""

    _matrix: Matrix

    @property
    def _value(self) -> Tensor | None:
        return self._matrix.value

    @_value.setter
    def _value(self, value: Tensor | None) -> None:
        self._matrix = Matrix(self._matrix.plan, value)

    @property
    def _row(self) -> Tensor:
        """Programs read this field where torch_sparse happens to fill it, so it is never None."""
        return self._matrix.plan.row()

    @_row.setter
    def _row(self, row: Tensor | None) -> None:
        old = self._matrix.plan
        rowptr = old.rowptr() if row is None else None
        self._matrix = self._matrix.with_indices(row, rowptr, old.col, old.sizes)

    @property
    def _rowptr(self) -> Tensor | None:
        plan = self._matrix.plan
        return plan.known_rowptr if plan.shows_rowptr else None

    @_rowptr.setter
    def _rowptr(self, rowptr: Tensor | None) -> None:
        old = self._matrix.plan
        row = old.row_whatever_col() if rowptr is None else None
        self._matrix = self._matrix.with_indices(row, rowptr, old.col, old.sizes)
        self._matrix.plan.shows_rowptr = rowptr is not None

    @property
    def _col(self) -> Tensor:
        return self._matrix.plan.col

    @_col.setter
    def _col(self, col: Tensor) -> None:
        old = self._matrix.plan
        self._matrix = self._matrix.with_indices(old.known_row, old.known_rowptr, col, old.sizes)

    @property
    def _sparse_sizes(self) -> tuple[int, int]:
        return self._matrix.plan.sizes

    @_sparse_sizes.setter
    def _sparse_sizes(self, sizes: tuple[int, int]) -> None:
        old = self._matrix.plan
        rowptr = old.known_rowptr
        if rowptr is not None and rowptr.numel() == sizes[0] + 1:
            self._matrix = self._matrix.with_indices(old.known_row, rowptr, old.col, sizes)
        else:
            self._matrix = self._matrix.with_indices(old.row_whatever_col(), None, old.col, sizes)

    @property
    def _rowcount(self) -> Tensor | None:
        return self._matrix.plan.known_rowcount

    @_rowcount.setter
    def _rowcount(self, rowcount: Tensor | None) -> None:
        self._matrix.plan.known_rowcount = rowcount

    @property
    def _colptr(self) -> Tensor | None:
        return self._matrix.plan.known_colptr

    @_colptr.setter
    def _colptr(self, colptr: Tensor | None) -> None:
        self._matrix.plan.known_colptr = colptr

    @property
    def _colcount(self) -> Tensor | None:
        return self._matrix.plan.known_colcount

    @_colcount.setter
    def _colcount(self, colcount: Tensor | None) -> None:
        self._matrix.plan.known_colcount = colcount

    @property
    def _csr2csc(self) -> Tensor | None:
        return self._matrix.plan.known_csr2csc

    @_csr2csc.setter
    def _csr2csc(self, csr2csc: Tensor | None) -> None:
        self._matrix.plan.known_csr2csc = csr2csc

    @property
    def _csc2csr(self) -> Tensor | None:
        return self._matrix.plan.known_csc2csr

    @_csc2csr.setter
    def _csc2csr(self, csc2csr: Tensor | None) -> None:
        self._matrix.plan.known_csc2csr = csc2csr

    # TorchScript archives of format 1 have a SparseStorage of their own, with four more fields, and
    # read every field from a matrix that they are given.

    __jit_unused_properties__ = ("_rows", "_pointers", "_rows_were_given", "_cache")

    _rows = property(lambda self: self._matrix.plan.known_row)
    _pointers = property(lambda self: self._matrix.plan.known_rowptr)
    _rows_were_given = property(lambda self: self._rows is not None)
    _cache = property(lambda self: self._matrix.plan.token)
