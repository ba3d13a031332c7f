"""The SparseStorage class: torch_sparse's view of a matrix's indices, values and caches."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ._api.storage_fields import StorageFields
from ._ops.gather import take
from ._plan.plan import Plan
from ._plan.shared import SharedPlan
from ._runtime.arguments import entry_values, get_layout, require_pair, require_tensor, sized_index
from ._runtime.modes import can_keep, public_copy
from ._runtime.torchscript import Device, DType, python_only
from ._sparse import build, duplicates, placement, reshape, saved_state, values
from ._sparse.matrix import Matrix

__all__ = ["SparseStorage", "get_layout"]


class SparseStorage(StorageFields):
    """An M x N matrix of nnz entries, ordered by row and then column. Duplicates are kept.

    It takes the arguments of `SparseTensor`, and torch_sparse's caches: `rowcount` (M,), `colptr`
    (N + 1,), `colcount` (N,), `csr2csc` (nnz,) and `csc2csr` (nnz,). Those given are computed anew.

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
        matrix = build.from_parts(row, rowptr, col, value, sparse_sizes, is_sorted, trust_data)
        if torch.jit.is_scripting():
            self._plan = matrix.plan
        else:
            self._shared = SharedPlan(matrix.plan)
        self._value = matrix.value
        # Given caches could describe another graph, so they only say which to compute.
        plan, (num_rows, num_cols) = matrix.plan, matrix.plan.sizes
        for name, array, length in [
            ("row", row, plan.nnz()),
            ("rowcount", rowcount, num_rows),
            ("colptr", colptr, num_cols + 1),
            ("colcount", colcount, num_cols),
            ("csr2csc", csr2csc, plan.nnz()),
            ("csc2csr", csc2csr, plan.nnz()),
        ]:
            if sized_index(array, name, length, plan.col) is not None and can_keep(plan.col):
                plan.array(name)

    # In TorchScript `_plan` is a plain field, which passes through here to and from Python.
    __jit_unused_properties__ = ("_plan",)

    @property
    def _plan(self) -> Plan:
        return self._shared.current()

    @_plan.setter
    def _plan(self, plan: Plan) -> None:
        self._shared = SharedPlan(plan)

    @property
    def _unchecked(self) -> Plan:
        """For its sizes, dtype and device, which no edit changes."""
        if not torch.jit.is_scripting():
            return self._shared.plan
        return self._plan

    @property
    def _matrix(self) -> Matrix:
        if not torch.jit.is_scripting():
            return Matrix(self._shared.current(), self._value)
        return Matrix(self._plan, self._value)

    def _hold(self, matrix: Matrix) -> None:
        """Not a setter, which the Dynamo of PyTorch 2.10 would skip."""
        if torch.jit.is_scripting():
            self._plan = matrix.plan
        elif matrix.plan.token is not self._unchecked.token:  # compiled code has plans of its own
            self._shared = SharedPlan(matrix.plan)
        self._value = matrix.value

    @classmethod
    def _of(cls, matrix: Matrix) -> SparseStorage:
        if not torch.jit.is_scripting():
            return SparseStorage._over(SharedPlan(matrix.plan), matrix.value)
        # TorchScript can only make an object through its constructor.
        none = matrix.plan.col[:0]
        out = SparseStorage(
            none, None, none, None, (0, 0), None, None, None, None, None, True, True
        )
        out._hold(matrix)
        return out

    @classmethod
    @python_only
    def _over(cls, shared: SharedPlan, value: Tensor | None) -> SparseStorage:
        out = object.__new__(SparseStorage)
        out._shared, out._value = shared, value
        return out

    def _with(self, matrix: Matrix) -> SparseStorage:
        """This storage if it holds that matrix, and otherwise a copy that does."""
        if matrix.plan.token is self._unchecked.token and matrix.value is self._value:
            return self
        out = self.copy()
        out._hold(matrix)
        return out

    def _lend(self, name: str) -> Tensor:
        if not torch.jit.is_scripting():
            return self._shared.lend(name)
        return self._plan.array(name).clone()

    def _assign(self, fields: dict[str, Tensor], sizes: tuple[int, int] | None) -> None:
        if not torch.jit.is_scripting():
            self._shared = self._shared.assigned(fields, sizes)
        else:
            raise RuntimeError("in TorchScript, build a new matrix instead of assigning a field")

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
        return self._lend("row")

    def rowptr(self) -> Tensor:
        """Where each row's entries start, and where the last row's end, (M + 1,)."""
        rowptr = self._lend("rowptr")
        if can_keep(rowptr):
            self._unchecked.shows_rowptr = True
        return rowptr

    def col(self) -> Tensor:
        """The column of each entry, (nnz,)."""
        return self._lend("col")

    def has_value(self) -> bool:
        """Whether there are values. Without them, every entry counts as 1."""
        return self._value is not None

    def value(self) -> Tensor | None:
        """The value of each entry, (nnz, ...), or None."""
        return self._value

    def set_value_(self, value: Tensor | None, layout: str | None = None) -> SparseStorage:
        """`set_value` in place."""
        value = entry_values(value, self._unchecked.col)
        if value is not None and get_layout(layout) == "csc":
            value = take(value, self._plan.csc2csr())
        self._value = value
        return self

    def set_value(self, value: Tensor | None, layout: str | None = None) -> SparseStorage:
        """The same entries with these values, (nnz, ...) in the order of `layout`, or with none."""
        return self.copy().set_value_(value, layout)

    def is_coalesced(self) -> bool:
        """Whether the entries are in order, with at most one at each position."""
        return duplicates.is_coalesced(self._matrix)

    def coalesce(self, reduce: str = "add") -> SparseStorage:
        """Merges repeated entries, by 'add', 'sum', 'mul', 'mean', 'min' or 'max'."""
        return self._with(duplicates.coalesce(self._matrix, reduce))

    # Sizes

    def sparse_sizes(self) -> tuple[int, int]:
        """(M, N)."""
        return self._unchecked.sizes

    def sparse_size(self, dim: int) -> int:
        """M for `dim` 0, and N for `dim` 1."""
        return self._unchecked.sizes[dim]

    def sparse_resize(self, sparse_sizes: tuple[int, int]) -> SparseStorage:
        """The same entries under other sizes. Raises if one would be cut off."""
        require_pair(sparse_sizes, "sparse_sizes")
        return self._of(reshape.resize(self._matrix, sparse_sizes))

    def sparse_reshape(self, num_rows: int, num_cols: int) -> SparseStorage:
        """Like `reshape` on the dense matrix. One of the sizes may be -1."""
        return self._of(reshape.reshape(self._matrix, num_rows, num_cols))

    # Caches, which copies share. Each call returns a new tensor.

    def rowcount(self) -> Tensor:
        """The number of entries in each row, (M,)."""
        return public_copy(self._plan.rowcount())

    def colptr(self) -> Tensor:
        """Where each column's entries start in column-major order, (N + 1,)."""
        return public_copy(self._plan.colptr())

    def colcount(self) -> Tensor:
        """The number of entries in each column, (N,)."""
        return public_copy(self._plan.colcount())

    def csr2csc(self) -> Tensor:
        """The entry at each position of column-major order, (nnz,)."""
        return public_copy(self._plan.csr2csc())

    def csc2csr(self) -> Tensor:
        """The position of each entry in column-major order, (nnz,)."""
        return public_copy(self._plan.csc2csr())

    def has_row(self) -> bool:
        """Whether `row()` is cached."""
        return self._plan.has("row")

    def has_rowptr(self) -> bool:
        """Whether `rowptr()` was given or has been asked for."""
        return self._unchecked.shows_rowptr

    def has_rowcount(self) -> bool:
        """Whether `rowcount()` is cached."""
        return self._plan.has("rowcount")

    def has_colptr(self) -> bool:
        """Whether `colptr()` is cached."""
        return self._plan.has("colptr")

    def has_colcount(self) -> bool:
        """Whether `colcount()` is cached."""
        return self._plan.has("colcount")

    def has_csr2csc(self) -> bool:
        """Whether `csr2csc()` is cached."""
        return self._plan.has("csr2csc")

    def has_csc2csr(self) -> bool:
        """Whether `csc2csr()` is cached."""
        return self._plan.has("csc2csr")

    def cached_keys(self) -> list[str]:
        """Those of 'rowcount', 'colptr', 'colcount', 'csr2csc' and 'csc2csr' that are cached."""
        plan, keys = self._plan, torch.jit.annotate(list[str], [])
        for key in ["rowcount", "colptr", "colcount", "csr2csc", "csc2csr"]:
            if plan.has(key):
                keys.append(key)
        return keys

    def num_cached_keys(self) -> int:
        """The length of `cached_keys()`."""
        return len(self.cached_keys())

    def fill_cache_(self) -> SparseStorage:
        """Computes every cache now. Only a transpose computed this way is read by a CUDA graph."""
        if not torch.jit.is_scripting() and can_keep(self._unchecked.col):
            plan = self._plan
            for key in ["row", "rowcount", "colptr", "colcount", "csr2csc", "csc2csr"]:
                plan.array(key)
            plan.shows_rowptr = True
            plan.prepare()
        return self

    def clear_cache_(self) -> SparseStorage:
        """Forgets all that was derived from the indices, also in the copies that share them.

        On a GPU, call it after editing `row()`, `rowptr()` or `col()` through `.data`.
        """
        if not torch.jit.is_scripting():
            self._shared.clear()
        return self

    # Copies, devices and dtypes

    def copy(self) -> SparseStorage:
        """A storage that shares this one's tensors and caches."""
        if not torch.jit.is_scripting():
            return self._over(self._shared, self._value)
        return self._of(self._matrix)

    def clone(self) -> SparseStorage:
        """A storage with copies of this one's tensors."""
        return self._of(placement.copy_to(self._matrix, self._unchecked.col.device, False))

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
        matrix = self._matrix
        pinned = [tensor.pin_memory() for tensor in placement.defining_tensors(matrix)]
        return self._of(placement.with_tensors(matrix, pinned))

    @python_only
    def is_pinned(self) -> bool:
        """Whether the indices and values are in page-locked memory."""
        return all(tensor.is_pinned() for tensor in placement.defining_tensors(self._matrix))

    @python_only
    def share_memory_(self) -> SparseStorage:
        """Moves the indices and values to shared memory."""
        for tensor in placement.defining_tensors(self._matrix):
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
        matrix = saved_state.from_state(state)
        self._shared, self._value = SharedPlan.borrowing(matrix.plan, {}), matrix.value
