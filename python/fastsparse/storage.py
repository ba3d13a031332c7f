"""The SparseStorage class: torch_sparse's view of a matrix's indices, values and caches."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ._api.storage_fields import StorageFields
from ._runtime.arguments import get_layout, require_pair, require_tensor, sized_index
from ._runtime.modes import can_keep
from ._runtime.torchscript import Device, DType, python_only
from ._sparse import build, duplicates, placement, reshape, saved_state, values
from ._sparse.matrix import Matrix

__all__ = ["SparseStorage", "get_layout"]


class SparseStorage(StorageFields):
    """An M x N matrix of nnz entries, ordered by row and then column. Duplicates are kept.

    It takes the arguments of `SparseTensor`, and any caches that are already known: `rowcount`
    (M,), `colptr` (N + 1,), `colcount` (N,), `csr2csc` (nnz,) and `csc2csr` (nnz,).

    >>> storage = SparseStorage(row=torch.tensor([1, 0, 1]), col=torch.tensor([2, 1, 0]))
    >>> storage.rowptr(), storage.col()
    (tensor([0, 1, 3]), tensor([1, 0, 2]))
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
        matrix = build.assemble(row, rowptr, col, value, sparse_sizes)
        plan = matrix.plan
        num_rows, num_cols = plan.sizes
        plan.known_rowcount = sized_index(rowcount, "rowcount", num_rows, plan.col)
        plan.known_colptr = sized_index(colptr, "colptr", num_cols + 1, plan.col)
        plan.known_colcount = sized_index(colcount, "colcount", num_cols, plan.col)
        plan.known_csr2csc = sized_index(csr2csc, "csr2csc", plan.nnz(), plan.col)
        plan.known_csc2csr = sized_index(csc2csr, "csc2csr", plan.nnz(), plan.col)
        self._matrix = build.finish(matrix, is_sorted, trust_data)

    @classmethod
    def _of(cls, matrix: Matrix) -> SparseStorage:
        if not torch.jit.is_scripting():
            out = object.__new__(SparseStorage)
        else:
            # TorchScript can only make an object through its constructor.
            none = matrix.plan.col[:0]
            out = SparseStorage(
                None,
                none.new_zeros(1),
                none,
                None,
                (0, 0),
                None,
                None,
                None,
                None,
                None,
                True,
                True,
            )
        out._matrix = matrix
        return out

    def _with(self, matrix: Matrix) -> SparseStorage:
        return self if matrix is self._matrix else self._of(matrix)

    @classmethod
    def empty(cls) -> SparseStorage:
        """A 0 x 0 matrix."""
        none = torch.empty(0, dtype=torch.int64)
        return SparseStorage(
            none, None, none, None, (0, 0), None, None, None, None, None, True, True
        )

    # Indices and values

    def row(self) -> Tensor:
        """The row of each entry, (nnz,)."""
        return self._matrix.plan.row()

    def rowptr(self) -> Tensor:
        """Where each row's entries start, and where the last row's end, (M + 1,)."""
        rowptr = self._matrix.plan.rowptr()
        if can_keep(rowptr):
            self._matrix.plan.shows_rowptr = True
        return rowptr

    def col(self) -> Tensor:
        """The column of each entry, (nnz,)."""
        return self._matrix.plan.col

    def has_value(self) -> bool:
        """Whether there are values. Without them, every entry counts as 1."""
        return self._matrix.value is not None

    def value(self) -> Tensor | None:
        """The value of each entry, (nnz, ...), or None."""
        return self._matrix.value

    def set_value_(self, value: Tensor | None, layout: str | None = None) -> SparseStorage:
        """`set_value` in place."""
        self._matrix = values.set_value(self._matrix, value, layout)
        return self

    def set_value(self, value: Tensor | None, layout: str | None = None) -> SparseStorage:
        """The same entries with these values, (nnz, ...) in the order of `layout`, or with none."""
        return self._of(values.set_value(self._matrix, value, layout))

    def is_coalesced(self) -> bool:
        """Whether the entries are in order, with at most one in each cell."""
        return duplicates.is_coalesced(self._matrix)

    def coalesce(self, reduce: str = "add") -> SparseStorage:
        """Merges the entries that share a cell, by 'add', 'sum', 'mul', 'mean', 'min' or 'max'."""
        return self._with(duplicates.coalesce(self._matrix, reduce))

    # Sizes

    def sparse_sizes(self) -> tuple[int, int]:
        """(M, N)."""
        return self._matrix.plan.sizes

    def sparse_size(self, dim: int) -> int:
        """M for `dim` 0, and N for `dim` 1."""
        return self._matrix.plan.sizes[dim]

    def sparse_resize(self, sparse_sizes: tuple[int, int]) -> SparseStorage:
        """The same entries under other sizes. Raises if one would be cut off."""
        require_pair(sparse_sizes, "sparse_sizes")
        return self._of(reshape.resize(self._matrix, sparse_sizes))

    def sparse_reshape(self, num_rows: int, num_cols: int) -> SparseStorage:
        """Like `reshape` on the dense matrix. One of the sizes may be -1."""
        return self._of(reshape.reshape(self._matrix, num_rows, num_cols))

    # Caches, which copies share

    def rowcount(self) -> Tensor:
        """The number of entries in each row, (M,)."""
        return self._matrix.plan.rowcount()

    def colptr(self) -> Tensor:
        """Where each column's entries start in column-major order, (N + 1,)."""
        return self._matrix.plan.colptr()

    def colcount(self) -> Tensor:
        """The number of entries in each column, (N,)."""
        return self._matrix.plan.colcount()

    def csr2csc(self) -> Tensor:
        """The entry at each position of column-major order, (nnz,)."""
        return self._matrix.plan.csr2csc()

    def csc2csr(self) -> Tensor:
        """The position of each entry in column-major order, (nnz,)."""
        return self._matrix.plan.csc2csr()

    def has_row(self) -> bool:
        """Whether `row()` is cached."""
        return self._matrix.plan.known_row is not None

    def has_rowptr(self) -> bool:
        """Whether `rowptr()` was given or has been asked for."""
        return self._matrix.plan.shows_rowptr

    def has_rowcount(self) -> bool:
        """Whether `rowcount()` is cached."""
        return self._matrix.plan.known_rowcount is not None

    def has_colptr(self) -> bool:
        """Whether `colptr()` is cached."""
        return self._matrix.plan.known_colptr is not None

    def has_colcount(self) -> bool:
        """Whether `colcount()` is cached."""
        return self._matrix.plan.known_colcount is not None

    def has_csr2csc(self) -> bool:
        """Whether `csr2csc()` is cached."""
        return self._matrix.plan.known_csr2csc is not None

    def has_csc2csr(self) -> bool:
        """Whether `csc2csr()` is cached."""
        return self._matrix.plan.known_csc2csr is not None

    def cached_keys(self) -> list[str]:
        """Those of 'rowcount', 'colptr', 'colcount', 'csr2csc' and 'csc2csr' that are cached."""
        return self._matrix.plan.known_keys()

    def num_cached_keys(self) -> int:
        """The length of `cached_keys()`."""
        return len(self.cached_keys())

    def fill_cache_(self) -> SparseStorage:
        """Computes every cache now. Only a transpose computed this way is read by a CUDA graph."""
        self._matrix.plan.fill()
        return self

    def clear_cache_(self) -> SparseStorage:
        """Forgets all that was derived from the indices, also in the copies that share them.

        Call it after editing `row()`, `rowptr()` or `col()` in place.
        """
        self._matrix.plan.forget()
        return self

    # Copies, devices and dtypes

    def copy(self) -> SparseStorage:
        """A storage that shares this one's tensors and caches."""
        return self._of(self._matrix)

    def clone(self) -> SparseStorage:
        """A storage with copies of this one's tensors."""
        return self._of(placement.copy_to(self._matrix, self.col().device, False))

    def type(self, dtype: DType, non_blocking: bool = False) -> SparseStorage:
        """Casts the values. Without values, it does nothing."""
        return self._with(values.cast(self._matrix, dtype, non_blocking))

    def type_as(self, tensor: Tensor, non_blocking: bool = False) -> SparseStorage:
        """Casts the values to the dtype of `tensor`."""
        require_tensor(tensor, "tensor")
        return self.type(tensor.dtype, non_blocking)

    def to_device(self, device: Device, non_blocking: bool = False) -> SparseStorage:
        """This storage if it is on `device`, and otherwise a copy there."""
        return self._with(placement.move_to(self._matrix, device, non_blocking))

    def device_as(self, tensor: Tensor, non_blocking: bool = False) -> SparseStorage:
        """`to_device` with the device of `tensor`."""
        require_tensor(tensor, "tensor")
        return self.to_device(tensor.device, non_blocking)

    def cuda(self) -> SparseStorage:
        """`to_device` with the current GPU."""
        return self.to_device(torch.device("cuda"), False)

    @python_only
    def pin_memory(self) -> SparseStorage:
        """A copy in page-locked memory."""
        return self._of(placement.mapped(self._matrix, Tensor.pin_memory))

    @python_only
    def is_pinned(self) -> bool:
        """Whether the indices and values are in page-locked memory."""
        return all(tensor.is_pinned() for tensor in placement.defining_tensors(self._matrix))

    @python_only
    def share_memory_(self) -> SparseStorage:
        """Moves the indices, values and caches to shared memory."""
        matrix = self._matrix
        for tensor in *placement.defining_tensors(matrix), *matrix.plan.tensors().values():
            tensor.share_memory_()
        return self

    @python_only
    def is_shared(self) -> bool:
        """Whether the indices and values are in shared memory."""
        return all(tensor.is_shared() for tensor in placement.defining_tensors(self._matrix))

    @python_only
    def __copy__(self) -> SparseStorage:
        return self.copy()

    @python_only
    def __getstate__(self) -> dict[str, Any]:
        return saved_state.to_state(self._matrix)

    @python_only
    def __setstate__(self, state: dict[str, Any]) -> None:
        self._matrix = saved_state.from_state(state)
