"""The indices, values and caches behind a SparseTensor."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ._modes import can_keep, can_read
from ._ops import calls
from ._ops.transpose import pin_transpose
from ._sparse.arguments import (
    axis_size,
    entry_values,
    get_layout,
    has_room_for_pointers,
    index_vector,
    sized_index,
)
from ._sparse.duplicates import merge_duplicates
from ._sparse.reshape import inferred_sizes, reshaped_indices
from ._sparse.saved_state import SavedState
from ._torch_private import python_only
from ._types import Device, DType

__all__ = ["SparseStorage", "get_layout"]


class SparseStorage:
    """A sparse matrix whose entries are ordered by row, then column. Duplicates are kept.

    Give `col` with `row`, `rowptr` or both. Indices are checked at once unless `trust_data` is set,
    and again by every kernel that reads them. `is_sorted` skips the sort within rows.
    """

    def __init__(
        self,
        row: Tensor | None = None,
        rowptr: Tensor | None = None,
        col: Tensor | None = None,
        value: Tensor | None = None,
        sparse_sizes: tuple[int | None, int | None] | None = None,
        rowcount: Tensor | None = None,
        colptr: Tensor | None = None,
        colcount: Tensor | None = None,
        csr2csc: Tensor | None = None,
        csc2csr: Tensor | None = None,
        is_sorted: bool = False,
        trust_data: bool = False,
    ) -> None:
        rows = row if rowptr is None else rowptr
        if rows is None or col is None:
            raise ValueError("a sparse matrix needs col, and row or rowptr")
        col = index_vector(col, "col", col)
        rows = index_vector(rows, "row" if rowptr is None else "rowptr", col)
        if rows.dtype != col.dtype:
            col = col.long()
        given_rows = None if sparse_sizes is None else sparse_sizes[0]
        if given_rows is None and rowptr is not None:
            given_rows = max(rowptr.numel() - 1, 0)
        num_rows = axis_size(given_rows, rows)
        num_cols = axis_size(None if sparse_sizes is None else sparse_sizes[1], col)
        nnz = col.numel()

        self._rows = sized_index(row, "row", nnz, col)
        self._rowptr = sized_index(rowptr, "rowptr", num_rows + 1, col)
        self._col = col
        self._value = entry_values(value, col)
        self._sparse_sizes = (num_rows, num_cols)
        self._rowcount = sized_index(rowcount, "rowcount", num_rows, col)
        self._colptr = sized_index(colptr, "colptr", num_cols + 1, col)
        self._colcount = sized_index(colcount, "colcount", num_cols, col)
        self._csr2csc = sized_index(csr2csc, "csr2csc", nnz, col)
        self._csc2csr = sized_index(csc2csr, "csc2csr", nnz, col)
        # The row pointers that kernels use. Unlike `_rowptr` they exist from the start, so that
        # compiled code need not be specialised on whether someone has asked for them yet.
        self._pointers = self._rowptr
        self._rows_were_given = row is not None
        self._cache = col  # TorchScript wants every field set before a method is called

        if not (is_sorted and trust_data) and self._needs_sort(is_sorted, trust_data):
            self._sort()
        self._index_rows()

    def _needs_sort(self, is_sorted: bool, trust_data: bool) -> bool:
        """Also checks the indices, if they can be read."""
        if not can_read(self._col):
            return not is_sorted
        num_rows, num_cols = self._sparse_sizes
        row, rowptr = self._rows, self._rowptr
        rows_sorted, columns_sorted = calls.inspect_pattern(
            row, rowptr if row is None else None, self._col, num_rows, num_cols
        )
        if not rows_sorted:
            return True
        if (
            row is not None
            and rowptr is not None
            and not (trust_data or torch.equal(calls.ind2ptr(row, num_rows), rowptr))
        ):
            raise ValueError("row and rowptr describe different matrices")
        return not (is_sorted or columns_sorted)

    def _sort(self) -> None:
        num_rows, num_cols = self._sparse_sizes
        row, self._col, order = calls.sort_entries(self.row(), self._col, num_rows, num_cols)
        self._rows = row
        value = self._value
        if value is not None:
            self._value = calls.take(value, order)
        self._csr2csc = None
        self._csc2csr = None

    def _index_rows(self) -> None:
        row, num_rows = self._rows, self._sparse_sizes[0]
        if self._pointers is None and row is not None and has_room_for_pointers(num_rows, row):
            self._pointers = calls.ind2ptr(row, num_rows)
        pointers = self._pointers
        self._cache = calls.new_cache(self.row() if pointers is None else pointers, self._col)

    def _row_pointers(self) -> Tensor:
        pointers = self._pointers
        if pointers is None:
            pointers = calls.ind2ptr(self.row(), self._sparse_sizes[0])
            if can_keep(pointers):
                self._pointers = pointers
        return pointers

    def _transposed(self) -> tuple[Tensor, Tensor, Tensor]:
        """colptr, the rows in column-major order, and csr2csc."""
        return calls.transposed_pattern(
            self._row_pointers(), self._col, self._sparse_sizes[1], self._cache
        )

    def _in_row_order(self, value: Tensor | None, layout: str | None) -> Tensor | None:
        value = entry_values(value, self._col)
        if value is not None and get_layout(layout) == "csc":
            return calls.take(value, self.csc2csr())
        return value

    @classmethod
    def empty(cls) -> SparseStorage:
        none = torch.empty(0, dtype=torch.int64)
        return SparseStorage(
            none, None, none, None, (0, 0), None, None, None, None, None, True, True
        )

    def has_row(self) -> bool:
        return self._rows is not None

    def row(self) -> Tensor:
        row = self._rows
        if row is None:
            rowptr = self._pointers
            assert rowptr is not None
            row = calls.ptr2ind(rowptr, self._col.numel())
            if can_keep(row):
                self._rows = row
        return row

    @property
    def _row(self) -> Tensor:
        """Programs read this field where torch_sparse happens to fill it, so it is never None."""
        return self.row()

    @_row.setter
    def _row(self, row: Tensor) -> None:
        self._rows = row
        self._rows_were_given = True

    def has_rowptr(self) -> bool:
        return self._rowptr is not None

    def rowptr(self) -> Tensor:
        rowptr = self._row_pointers()
        if can_keep(rowptr):
            self._rowptr = rowptr
        return rowptr

    def col(self) -> Tensor:
        return self._col

    def has_value(self) -> bool:
        return self._value is not None

    def value(self) -> Tensor | None:
        return self._value

    def set_value_(self, value: Tensor | None, layout: str | None = None) -> SparseStorage:
        self._value = self._in_row_order(value, layout)
        return self

    def set_value(self, value: Tensor | None, layout: str | None = None) -> SparseStorage:
        return self.copy().set_value_(value, layout)

    def sparse_sizes(self) -> tuple[int, int]:
        return self._sparse_sizes

    def sparse_size(self, dim: int) -> int:
        return self._sparse_sizes[dim]

    def sparse_resize(self, sparse_sizes: tuple[int, int]) -> SparseStorage:
        """Raises if an entry would be cut off."""
        return SparseStorage(
            self.row(), None, self._col, self._value, sparse_sizes,
            None, None, None, None, None, True, False,
        )  # fmt: skip

    def sparse_reshape(self, num_rows: int, num_cols: int) -> SparseStorage:
        sizes = inferred_sizes(self._sparse_sizes, num_rows, num_cols)
        ordered = self._in_full_order()
        row, col = reshaped_indices(ordered.row(), ordered._col, self._sparse_sizes[1], sizes)
        return SparseStorage(
            row, None, col, ordered._value, sizes, None, None, None, None, None, True, True
        )

    def has_rowcount(self) -> bool:
        return self._rowcount is not None

    def rowcount(self) -> Tensor:
        rowcount = self._rowcount
        if rowcount is None:
            rowcount = self._row_pointers().diff()
            if can_keep(rowcount):
                self._rowcount = rowcount
        return rowcount

    def has_colptr(self) -> bool:
        return self._colptr is not None

    def colptr(self) -> Tensor:
        colptr = self._colptr
        if colptr is None:
            colptr = self._transposed()[0]
            if can_keep(colptr):
                self._colptr = colptr
        return colptr

    def has_colcount(self) -> bool:
        return self._colcount is not None

    def colcount(self) -> Tensor:
        colcount = self._colcount
        if colcount is None:
            col = self._col
            ones = torch.ones_like(col)
            colcount = calls.reduce_groups("sum", ones, 0, self._sparse_sizes[1], col, None, None)
            if can_keep(colcount):
                self._colcount = colcount
        return colcount

    def has_csr2csc(self) -> bool:
        return self._csr2csc is not None

    def csr2csc(self) -> Tensor:
        order = self._csr2csc
        if order is None:
            col, num_cols = self._col, self._sparse_sizes[1]
            if self._pointers is None or not has_room_for_pointers(num_cols, col):
                order = calls.index_sort(col, num_cols)[1].to(col.dtype)
            else:
                order = self._transposed()[2]
            if can_keep(order):
                self._csr2csc = order
        return order

    def has_csc2csr(self) -> bool:
        return self._csc2csr is not None

    def csc2csr(self) -> Tensor:
        inverse = self._csc2csr
        if inverse is None:
            inverse = calls.group_index(self.csr2csc(), self._col.numel())[1]
            if can_keep(inverse):
                self._csc2csr = inverse
        return inverse

    def _in_full_order(self) -> SparseStorage:
        """`is_sorted` may have let unsorted columns in, which would hide duplicates."""
        return SparseStorage(
            self.row(), None, self._col, self._value, self._sparse_sizes,
            None, None, None, None, None, False, True,
        )  # fmt: skip

    def is_coalesced(self) -> bool:
        row, col = self.row(), self._col
        return bool(((row[1:] > row[:-1]) | (col[1:] > col[:-1])).all())

    def coalesce(self, reduce: str = "add") -> SparseStorage:
        """Merges the entries that share a cell."""
        if can_read(self._col) and self.is_coalesced():
            return self
        ordered = self._in_full_order()
        row, col, value = merge_duplicates(ordered.row(), ordered._col, ordered._value, reduce)
        return SparseStorage(
            row, None, col, value, self._sparse_sizes, None, None, None, None, None, True, True
        )

    def fill_cache_(self) -> SparseStorage:
        """Computes every cache now. Only a cache filled this way is read by a CUDA graph."""
        self.row()
        self.rowptr()
        self.rowcount()
        self.colptr()
        self.colcount()
        self.csc2csr()
        self.csr2csc()
        if not torch.jit.is_scripting() and can_keep(self._col):
            pin_transpose(self._row_pointers(), self._col, self._sparse_sizes[1], self._cache)
        return self

    def clear_cache_(self) -> SparseStorage:
        """Forgets all that was derived from the indices. Call it after editing them in place."""
        self._rowcount = None
        self._colptr = None
        self._colcount = None
        self._csr2csc = None
        self._csc2csr = None
        if self._rows_were_given:
            self._pointers = None
        else:
            self._pointers = self._rowptr
            self._rows = None
        self._index_rows()
        if self._rowptr is not None:
            self._rowptr = self._row_pointers()
        return self

    def cached_keys(self) -> list[str]:
        names = ["rowcount", "colptr", "colcount", "csr2csc", "csc2csr"]
        caches = [self._rowcount, self._colptr, self._colcount, self._csr2csc, self._csc2csr]
        keys: list[str] = []
        for name, cache in zip(names, caches):  # noqa: B905 - TorchScript has no `strict`
            if cache is not None:
                keys.append(name)
        return keys

    def num_cached_keys(self) -> int:
        return len(self.cached_keys())

    def copy(self) -> SparseStorage:
        """Shares every tensor, and the transposed pattern."""
        if not torch.jit.is_scripting() and not torch.compiler.is_compiling():
            return self._shallow_copy()
        pointers = self._pointers
        # Compiled code leaves the lazy fields behind: reading one would specialise it on them.
        out = SparseStorage(
            self._rows if pointers is None else None, pointers, self._col, self._value,
            self._sparse_sizes, None, None, None, None, None, True, True,
        )  # fmt: skip
        out._cache = self._cache
        return out

    @python_only
    def _shallow_copy(self) -> SparseStorage:
        out = object.__new__(SparseStorage)
        vars(out).update(vars(self))
        return out

    @python_only
    def _map(self, function: Callable[..., Tensor], *args: Any) -> SparseStorage:
        """A storage of `function(tensor, *args)` for each tensor of this one."""
        out = self._shallow_copy()
        mapped = {id(tensor): tensor for tensor in self._tensors()}
        mapped = {key: function(tensor, *args) for key, tensor in mapped.items()}
        vars(out).update({name: mapped.get(id(field), field) for name, field in vars(self).items()})
        out._cache = calls.new_cache(out._col, out._col)
        return out

    def clone(self) -> SparseStorage:
        if not torch.jit.is_scripting() and not torch.compiler.is_compiling():
            return self._map(Tensor.clone)
        return self._copied_to(self._col.device, False)

    def _copied_to(self, device: Device, non_blocking: bool) -> SparseStorage:
        pointers, col, value = self._pointers, self._col, self._value
        rows = self.row() if pointers is None else pointers
        rows = rows.to(device, None, non_blocking, True)
        return SparseStorage(
            rows if pointers is None else None,
            None if pointers is None else rows,
            col.to(device, None, non_blocking, True),
            None if value is None else value.to(device, None, non_blocking, True),
            self._sparse_sizes, None, None, None, None, None, True, True,
        )  # fmt: skip

    def type(self, dtype: DType, non_blocking: bool = False) -> SparseStorage:
        value = self._value
        if value is None or value.dtype == dtype:
            return self
        return self.set_value(value.to(dtype, non_blocking), "coo")

    def type_as(self, tensor: Tensor, non_blocking: bool = False) -> SparseStorage:
        return self.type(tensor.dtype, non_blocking)

    def to_device(self, device: Device, non_blocking: bool = False) -> SparseStorage:
        if self._col.new_empty(0).to(device).device == self._col.device:
            return self
        if not torch.jit.is_scripting() and not torch.compiler.is_compiling():
            return self._map(Tensor.to, device, None, non_blocking)
        return self._copied_to(device, non_blocking)

    def device_as(self, tensor: Tensor, non_blocking: bool = False) -> SparseStorage:
        return self.to_device(tensor.device, non_blocking)

    def cuda(self) -> SparseStorage:
        return self.to_device(torch.device("cuda"), False)

    @python_only
    def _tensors(self) -> list[Tensor]:
        return [t for name, t in vars(self).items() if isinstance(t, Tensor) and name != "_cache"]

    @python_only
    def pin_memory(self) -> SparseStorage:
        return self._map(Tensor.pin_memory)

    @python_only
    def is_pinned(self) -> bool:
        return all(tensor.is_pinned() for tensor in self._tensors())

    @python_only
    def share_memory_(self) -> SparseStorage:
        for tensor in self._tensors():
            tensor.share_memory_()
        return self

    @python_only
    def is_shared(self) -> bool:
        return all(tensor.is_shared() for tensor in self._tensors())

    @python_only
    def __getstate__(self) -> dict[str, Any]:
        row = self._rows if self._rows_were_given or self._pointers is None else None
        return SavedState(row, self._pointers, self._col, self._value, self._sparse_sizes).to_dict()

    @python_only
    def __setstate__(self, state: dict[str, Any]) -> None:
        saved = SavedState.from_dict(state)
        self._restore(saved, calls.new_cache(saved.col, saved.col))

    @python_only
    def _restore(self, saved: SavedState, cache: Tensor) -> None:
        """Sets every field without reading a tensor."""
        self._rows, self._rowptr, self._col, self._value, self._sparse_sizes = saved
        self._rowcount = self._colptr = self._colcount = self._csr2csc = self._csc2csr = None
        self._pointers = saved.rowptr
        self._rows_were_given = saved.row is not None
        self._cache = cache
