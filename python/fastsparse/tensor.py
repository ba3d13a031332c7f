"""The SparseTensor class. Its methods delegate to the functions in `_sparse`."""

from __future__ import annotations

import builtins
import textwrap
from typing import Any, overload

import torch
from torch import Tensor

from ._api.operators import Operators
from ._runtime.arguments import index_pair, require_tensor_or_none
from ._runtime.modes import can_keep
from ._runtime.torchscript import Device, DType, IndicesAndValue, python_only
from ._sparse import (
    arithmetic,
    convert,
    diagonal,
    elementwise,
    matmul,
    orders,
    properties,
    reduce,
    sampling,
    scipy,
    selection,
    spspmm,
    subscript,
    transpose,
    values,
)
from ._sparse.matrix import Matrix
from ._sparse.softmax import softmax_values
from .storage import SparseStorage

__all__ = ["SparseTensor"]


class SparseTensor(Operators):
    """An M x N sparse matrix of nnz entries with optional values, each of which may be a tensor.

    Give `col` (nnz,) with `row` (nnz,), `rowptr` (M + 1,) or both, as int32 or int64, in any order.
    The entries are then ordered by row and column. Explicit zeros and duplicates are kept; see
    `coalesce`. A size that `sparse_sizes` leaves out is the largest index plus 1. `is_sorted` skips
    the sort within rows. With `trust_data` it also skips the check of the indices, and so the wait
    for a GPU; every kernel still checks what it reads.

    >>> row, col = torch.tensor([1, 0, 1]), torch.tensor([2, 1, 0])
    >>> adj = SparseTensor(row=row, col=col, value=torch.tensor([1.0, 2.0, 3.0]))
    >>> adj.to_dense()
    tensor([[0., 2., 0.],
            [3., 0., 1.]])
    >>> adj @ torch.ones(3)
    tensor([2., 4.])

    `value` is (nnz, ...), and its further axes are the *dense axes* of the matrix. A matrix without
    values is a *pattern*. It acts as float32 ones, or beside other values as ones of their dtype.
    Patterns combine into patterns.

    The indices are copied, so a later edit of them does not reach the matrix. Contiguous values of
    sorted entries are stored without a copy. Indices and masks may be NumPy arrays, here and in
    every method. A method whose name ends in an underscore changes the matrix in place, and
    `storage` is its `SparseStorage`.

    Arithmetic
    ----------

    - `adj @ other` is `matmul`, and `other @ adj` is `rmatmul`.
    - `+` and `+=` are `add` and `add_`. `adj - other` takes the same operands, and always has
      values.
    - `*` and `*=` are `mul` and `mul_`. They also take a number or a tensor without axes.
    - `adj / other` takes a number, or a tensor that has no axes or is (M, 1) or (1, N). `-adj`
      negates the values.
    - `adj == other` is a Python bool. A matrix with values never equals a pattern.

    Only stored entries change. Beside a dense operand or a new diagonal, floating values keep their
    dtype and integers are promoted, so nothing is truncated or wrapped to fit. Two matrices give
    the promoted dtype. Sums and products within an integer dtype overflow as in PyTorch.

    Editing a matrix in place
    -------------------------

    Values may be edited freely. So may the `row`, `rowptr` and `col` that `coo()`, `csr()` or
    `storage` return:

    >>> adj = SparseTensor.eye(3)
    >>> adj.storage.col()[0] = 2
    >>> adj.t().to_dense()[2]
    tensor([1., 0., 1.])

    - Every later result follows the edit, also of the matrices that `copy`, `set_value` or a cast
      made from this one. `row` and `rowptr` follow each other, and the rows must stay in order.
    - The gradient of an earlier result keeps the old graph, and so does a traced, scripted or
      exported module that holds the matrix. A checkpoint runs its forward pass again, so with one,
      edit only after the backward pass.
    - After a write or `.numpy()`, each use compares the tensor with the matrix's own copy, until
      you drop the tensor. On a GPU that holds from the start. For mini-batches of a large graph,
      work on a `clone()` of the tensor.
    - On a GPU, call `clear_cache_()` after an edit through `.data` or outside torch. Otherwise the
      next use raises.
    - Inside compiled, scripted or traced code these methods return copies, so edit outside it.

    Saving
    ------

    `torch.save`, `pickle` and `copy.deepcopy` store the indices, values and sizes, and no cache.
    Once `fastsparse` is imported, `torch.load(..., weights_only=True)` opens these files and
    torch_sparse's. A tampered file raises when it is loaded or used.
    """

    def __init__(
        self,
        row: Tensor | None = None,
        rowptr: Tensor | None = None,
        col: Tensor | None = None,
        value: Tensor | None = None,
        sparse_sizes: tuple[int | None, int | None] | None = None,
        is_sorted: bool = False,
        trust_data: bool = False,
    ) -> None:
        self.storage = SparseStorage(
            row,
            rowptr,
            col,
            value,
            sparse_sizes,
            None,
            None,
            None,
            None,
            None,
            is_sorted,
            trust_data,
        )

    # Constructors

    @classmethod
    def from_storage(cls, storage: SparseStorage) -> SparseTensor:
        """Wraps a SparseStorage, without a copy."""
        if not torch.jit.is_scripting():
            if not isinstance(storage, SparseStorage):
                raise TypeError(f"storage must be a SparseStorage, not {type(storage).__name__}")
            out = object.__new__(SparseTensor)
        else:
            # TorchScript can only make an object through its constructor.
            none = storage._unchecked.col[:0]
            out = SparseTensor(None, none.new_zeros(1), none, None, (0, 0), True, True)
        out.storage = storage
        return out

    @classmethod
    def _of(cls, matrix: Matrix) -> SparseTensor:
        if not torch.jit.is_scripting():
            return cls.from_storage(SparseStorage._of(matrix))
        none = matrix.plan.col[:0]
        out = SparseTensor(None, none.new_zeros(1), none, None, (0, 0), True, True)
        out.storage._hold(matrix)
        return out

    @classmethod
    def from_edge_index(
        cls,
        edge_index: Tensor,
        edge_attr: Tensor | None = None,
        sparse_sizes: tuple[int | None, int | None] | None = None,
        is_sorted: bool = False,
        trust_data: bool = False,
    ) -> SparseTensor:
        """From rows and columns as (2, nnz), and values as (nnz, ...).

        >>> SparseTensor.from_edge_index(torch.tensor([[0, 1], [1, 0]]), None, (3, 3)).sizes()
        [3, 3]
        """
        row, col = index_pair(edge_index, "edge_index")
        require_tensor_or_none(edge_attr, "edge_attr")
        return SparseTensor(row, None, col, edge_attr, sparse_sizes, is_sorted, trust_data)

    @classmethod
    @python_only
    def from_dense(cls, mat: Tensor, has_value: bool = True) -> SparseTensor:
        """The non-zero elements of an (M, N, ...) tensor."""
        return cls._of(convert.from_dense(mat, has_value))

    @classmethod
    @python_only
    def from_torch_sparse_coo_tensor(cls, mat: Tensor, has_value: bool = True) -> SparseTensor:
        """From an (M, N, ...) torch COO tensor, whose duplicates are summed."""
        return cls._of(convert.from_torch_coo(mat, has_value))

    @classmethod
    @python_only
    def from_torch_sparse_csr_tensor(cls, mat: Tensor, has_value: bool = True) -> SparseTensor:
        """From an (M, N, ...) torch CSR tensor."""
        return cls._of(convert.from_torch_csr(mat, has_value))

    @classmethod
    @python_only
    def from_scipy(cls, mat: Any, has_value: bool = True) -> SparseTensor:
        """From an (M, N) SciPy sparse matrix. The duplicates of a COO matrix are summed."""
        return cls._of(scipy.from_scipy(mat, has_value))

    @classmethod
    @python_only
    def eye(
        cls,
        M: int,
        N: int | None = None,
        has_value: bool = True,
        dtype: DType | None = None,
        device: Device | None = None,
        fill_cache: bool = False,
    ) -> SparseTensor:
        """The M x N matrix with ones on its diagonal. N defaults to M."""
        out = cls._of(convert.eye(M, M if N is None else N, has_value, dtype, device))
        return out.fill_cache_() if fill_cache else out

    def copy(self) -> SparseTensor:
        """A matrix that shares this one's tensors and caches."""
        return self.from_storage(self.storage.copy())

    def clone(self) -> SparseTensor:
        """A matrix with copies of this one's tensors."""
        return self.from_storage(self.storage.clone())

    # Indices and values

    def coo(self) -> IndicesAndValue:
        """row (nnz,), col (nnz,), and the values (nnz, ...) or None."""
        return self.storage.row(), self.storage.col(), self.storage.value()

    def csr(self) -> IndicesAndValue:
        """rowptr (M + 1,), col (nnz,), and the values (nnz, ...) or None."""
        return self.storage.rowptr(), self.storage.col(), self.storage.value()

    def csc(self) -> IndicesAndValue:
        """colptr (N + 1,), then row (nnz,) and the values (nnz, ...) or None in column order."""
        return transpose.csc(self.storage._matrix)

    def has_value(self) -> bool:
        """Whether there are values. Without them, every entry counts as 1."""
        return self.storage.has_value()

    def set_value_(self, value: Tensor | None, layout: str | None = None) -> SparseTensor:
        """`set_value` in place."""
        self.storage.set_value_(value, layout)
        return self

    def set_value(self, value: Tensor | None, layout: str | None = None) -> SparseTensor:
        """The same entries with these values, (nnz, ...), or with none.

        They are in row-major order for the `layout` 'coo' or 'csr', and in column-major for 'csc'.
        Leaving out `layout` warns, and means 'coo'.

        >>> SparseTensor.eye(2).set_value(torch.tensor([5, 7]), "coo").get_diag()
        tensor([5, 7])
        """
        return self.from_storage(self.storage.set_value(value, layout))

    def fill_value_(self, fill_value: float, dtype: DType | None = None) -> SparseTensor:
        """`fill_value` in place."""
        value = values.filled([self.nnz()], fill_value, dtype, self.storage._unchecked.col)
        return self.set_value_(value, "coo")

    def fill_value(self, fill_value: float, dtype: DType | None = None) -> SparseTensor:
        """The same entries with one number as their values, (nnz,).

        Raises if an integer `dtype` cannot hold the number.
        """
        return self.copy().fill_value_(fill_value, dtype)

    def is_coalesced(self) -> bool:
        """Whether the entries are in order, with at most one at each position."""
        return self.storage.is_coalesced()

    def coalesce(self, reduce: str = "sum") -> SparseTensor:
        """Merges the entries that share a position, by 'sum', 'add', 'mul', 'mean', 'min' or 'max'.

        A mean of integers is floating. A matrix without values stays without.

        >>> twice = torch.tensor([0, 0])
        >>> SparseTensor(row=twice, col=twice, value=torch.tensor([1, 2])).coalesce().to_dense()
        tensor([[3]])
        """
        return self.from_storage(self.storage.coalesce(reduce))

    def fill_cache_(self) -> SparseTensor:
        """Computes every cache now. Only a transpose computed this way is read by a CUDA graph."""
        self.storage.fill_cache_()
        return self

    @python_only
    def prepare_(self, enabled: bool = True) -> SparseTensor:
        """Builds now what products and their gradients need, or with False frees it.

        That is chiefly the transposed pattern, which the first backward pass builds otherwise. It
        is shared with every matrix that `copy`, `set_value` or a cast makes from this one. No
        result depends on this.
        """
        plan = self.storage._plan
        if not enabled:
            plan.forget("transpose")
        elif can_keep(plan.col):
            plan.prepare()
        return self

    def clear_cache_(self) -> SparseTensor:
        """Forgets all that was derived from the indices, also in the copies that share them.

        On a GPU, call it after editing the indices through `.data`. Other edits need no call.
        """
        self.storage.clear_cache_()
        return self

    # Sizes

    def sparse_sizes(self) -> tuple[int, int]:
        """(M, N)."""
        return self.storage.sparse_sizes()

    def sparse_size(self, dim: int) -> int:
        """M for `dim` 0, and N for `dim` 1."""
        return self.storage.sparse_size(dim)

    def sizes(self) -> list[int]:
        """[M, N, ...], with the dense axes of the values."""
        return Matrix(self.storage._unchecked, self.storage._value).sizes()

    @property
    def shape(self) -> list[int]:
        """`sizes()` as a `torch.Size`."""
        return torch.Size(self.sizes())  # type: ignore[return-value]

    @overload
    def size(self, dim: int) -> int: ...
    @overload
    def size(self) -> torch.Size: ...
    def size(self, dim: int | None = None) -> int:  # type: ignore[misc]
        """One of `sizes()`. Without `dim`, which TorchScript needs, it is `shape`."""
        if dim is None:
            if not torch.jit.is_scripting():
                return self.shape  # type: ignore[return-value]
            raise TypeError("in TorchScript, size() needs a dim; use shape")
        return self.sizes()[dim]

    def dim(self) -> int:
        """The length of `sizes()`."""
        return len(self.sizes())

    def nnz(self) -> int:
        """The number of entries, duplicates and explicit zeros included."""
        return self.storage._unchecked.col.numel()

    def numel(self) -> int:
        """The number of elements in the values, or nnz without them."""
        value = self.storage.value()
        return self.nnz() if value is None else value.numel()

    def sparse_resize(self, sparse_sizes: tuple[int, int]) -> SparseTensor:
        """The same entries under other sizes. Raises if one would be cut off."""
        return self.from_storage(self.storage.sparse_resize(sparse_sizes))

    def sparse_reshape(self, num_rows: int, num_cols: int) -> SparseTensor:
        """Like `reshape` on the dense matrix. One of the sizes may be -1."""
        return self.from_storage(self.storage.sparse_reshape(num_rows, num_cols))

    # Statistics and comparisons

    def density(self) -> float:
        """nnz / (M * N), or 0 if M or N is 0."""
        return properties.density(self.storage._matrix)

    def sparsity(self) -> float:
        """1 - `density()`."""
        return 1 - self.density()

    def avg_row_length(self) -> float:
        """nnz / M, or 0 without rows."""
        return properties.average_length(self.storage._matrix, 0)

    def avg_col_length(self) -> float:
        """nnz / N, or 0 without columns."""
        return properties.average_length(self.storage._matrix, 1)

    def bandwidth(self) -> int:
        """The greatest distance of an entry from the main diagonal."""
        return properties.bandwidth(self.storage._matrix)

    def avg_bandwidth(self) -> float:
        """The mean distance of the entries from the main diagonal."""
        return properties.average_bandwidth(self.storage._matrix)

    def bandwidth_proportion(self, bandwidth: int) -> float:
        """The share of the entries that are at most `bandwidth` from the main diagonal."""
        return properties.bandwidth_proportion(self.storage._matrix, bandwidth)

    def is_symmetric(self) -> bool:
        """Whether the matrix equals its transpose, in entries and in values."""
        return properties.is_symmetric(self.storage._matrix)

    @python_only
    def __eq__(self, other: object) -> bool:
        return isinstance(other, SparseTensor) and properties.equal(
            self.storage._matrix, other.storage._matrix
        )

    def is_quadratic(self) -> bool:
        """Whether M equals N."""
        return self.sparse_size(0) == self.sparse_size(1)

    # Autograd

    def requires_grad(self) -> bool:
        """Whether there are values that take a gradient."""
        value = self.storage.value()
        return value is not None and value.requires_grad

    def requires_grad_(
        self, requires_grad: bool = True, dtype: DType | None = None
    ) -> SparseTensor:
        """As for a tensor. A matrix without values is first given ones of `dtype`, (nnz,)."""
        if requires_grad and not self.has_value():
            self.fill_value_(1.0, dtype)
        value = self.storage.value()
        if value is not None:
            value.requires_grad_(requires_grad)
        return self

    def detach_(self) -> SparseTensor:
        """`detach` in place."""
        value = self.storage.value()
        return self.set_value_(None if value is None else value.detach(), "coo")

    def detach(self) -> SparseTensor:
        """The same matrix with values that take no gradient."""
        return self.copy().detach_()

    # Device and dtype

    def device(self) -> Device:
        """The device of the indices and values."""
        return self.storage._unchecked.col.device

    def is_cuda(self) -> bool:
        """Whether the matrix is on a GPU."""
        return self.storage._unchecked.col.is_cuda

    def to_device(self, device: Device, non_blocking: bool = False) -> SparseTensor:
        """This matrix if it is on `device`, and otherwise a copy there."""
        return self._with(self.storage.to_device(device, non_blocking))

    def device_as(self, tensor: Tensor, non_blocking: bool = False) -> SparseTensor:
        """`to_device` with the device of `tensor`."""
        return self._with(self.storage.device_as(tensor, non_blocking))

    def cpu(self) -> SparseTensor:
        """`to_device` with the CPU."""
        return self.to_device(torch.device("cpu"), False)

    @python_only
    def cuda(
        self, device: Device | int | str | None = None, non_blocking: bool = False
    ) -> SparseTensor:
        """`to_device` with a GPU, by default the current one."""
        return self.to_device(torch.device("cuda" if device is None else device), non_blocking)

    @python_only
    def pin_memory(self) -> SparseTensor:
        """A copy in page-locked memory."""
        return self.from_storage(self.storage.pin_memory())

    @python_only
    def is_pinned(self) -> bool:
        """Whether the indices and values are in page-locked memory."""
        return self.storage.is_pinned()

    @python_only
    def share_memory_(self) -> SparseTensor:
        """Moves the indices and values to shared memory."""
        self.storage.share_memory_()
        return self

    @python_only
    def is_shared(self) -> bool:
        """Whether the indices and values are in shared memory."""
        return self.storage.is_shared()

    def dtype(self) -> DType:
        """That of the values, or float32 without them."""
        value = self.storage.value()
        return torch.float32 if value is None else value.dtype

    def is_floating_point(self) -> bool:
        """Whether `dtype()` is a floating type."""
        value = self.storage.value()
        return value is None or value.is_floating_point()

    def type(self, dtype: DType, non_blocking: bool = False) -> SparseTensor:
        """Casts the values. Without values, it does nothing."""
        return self._with(self.storage.type(dtype, non_blocking))

    def type_as(self, tensor: Tensor, non_blocking: bool = False) -> SparseTensor:
        """Casts the values to the dtype of `tensor`."""
        return self._with(self.storage.type_as(tensor, non_blocking))

    @python_only
    def to(self, *args: Any, **kwargs: Any) -> SparseTensor:
        """Takes what `Tensor.to` takes. A dtype applies to the values alone."""
        like = torch.empty(0, dtype=self.dtype(), device=self.device()).to(*args, **kwargs)
        flags = [arg for arg in args if isinstance(arg, builtins.bool)]
        non_blocking = kwargs.get("non_blocking", flags[:1] == [True])
        out = self.type(like.dtype).to_device(like.device, non_blocking)
        return out.clone() if kwargs.get("copy", flags[1:] == [True]) else out

    def _like(self, matrix: Matrix) -> SparseTensor:
        """A new object, which shares this one's indices if `matrix` has the same plan."""
        out = self.copy()
        out.storage._hold(matrix)
        return out

    def _with(self, storage: SparseStorage) -> SparseTensor:
        return self if storage is self.storage else self.from_storage(storage)

    # Submatrices

    def narrow(self, dim: int, start: int, length: int) -> SparseTensor:
        """The `length` positions of axis `dim` from `start` on. The other sizes stay."""
        return self._of(selection.narrow(self.storage._matrix, dim, start, length))

    def __narrow_diag__(self, start: tuple[int, int], length: tuple[int, int]) -> SparseTensor:
        """One block of a block-diagonal matrix. Both arguments are (rows, columns)."""
        return self._of(selection.diagonal_block(self.storage._matrix, start, length))

    def select(self, dim: int, idx: int) -> SparseTensor:
        """One position of axis `dim`, which is kept with size 1."""
        return self.narrow(dim, idx, 1)

    def index_select(self, dim: int, idx: Tensor) -> SparseTensor:
        """The positions `idx` (L,) of axis `dim`, whose size becomes L.

        They may repeat, and count from the end where they are negative.
        """
        return self._of(selection.index_select(self.storage._matrix, dim, idx))

    def masked_select(self, dim: int, mask: Tensor) -> SparseTensor:
        """The positions of axis `dim` at which `mask` (size(dim),) is True."""
        return self._of(selection.masked_select(self.storage._matrix, dim, mask))

    def index_select_nnz(self, idx: Tensor, layout: str | None = None) -> SparseTensor:
        """Keeps the entries `idx` (L,), counted in the order of `layout`. The sizes stay."""
        return self._of(selection.index_select_nnz(self.storage._matrix, idx, layout))

    def masked_select_nnz(self, mask: Tensor, layout: str | None = None) -> SparseTensor:
        """Keeps the entries that `mask` (nnz,) marks, in the order of `layout`. The sizes stay."""
        return self._of(selection.masked_select_nnz(self.storage._matrix, mask, layout))

    def permute(self, perm: Tensor) -> SparseTensor:
        """`self[perm, perm]` for a square matrix and `perm` (M,)."""
        return self._of(selection.permute(self.storage._matrix, perm))

    @python_only
    def __getitem__(self, key: Any) -> SparseTensor:
        """Each subscript applies to its own axis, so two lists give a submatrix, not pairs.

        A subscript is an integer, a slice, `...`, or a list, array or tensor of integers or
        booleans. No axis is dropped.

        >>> SparseTensor.eye(4)[1:3, [2, 1]].to_dense()
        tensor([[0., 1.],
                [1., 0.]])
        """
        return self._like(subscript.subscript(self.storage._matrix, key))

    # Linear algebra

    def spmm(self, other: Tensor, reduce: str = "sum") -> Tensor:
        """Reduces `value * other[col]` over each row by 'sum', 'add', 'mean', 'min' or 'max'.

        `other` is (N,) or (..., N, F), or (N, H, F) for values (nnz, H). The result has M in place
        of N. Values are rounded to the dtype of a floating `other`, and promote an integer one. A
        mean divides by the number of entries, and rounds integers towards zero. An empty row gives
        0.
        """
        return matmul.spmm(self.storage._matrix, other, reduce)

    def spspmm(self, other: SparseTensor, reduce: str = "sum") -> SparseTensor:
        """The coalesced (M, P) product with an (N, P) matrix. It has values if either has.

        Sums that cancel stay as entries. Dtypes are promoted. A product that cannot fit in the
        machine's memory is refused before it is computed.

        The CPU's kernel needs one dense row of workspace for each thread. On CUDA, for integer and
        complex values, and where the columns far outnumber the entries, every term
        `a[i, k] * b[k, j]` is listed and sorted instead, which takes memory for each term.
        """
        if not torch.jit.is_scripting():
            if not isinstance(other, SparseTensor):
                raise TypeError(f"other must be a SparseTensor, not {type(other).__name__}")
        return self._of(spspmm.spspmm(self.storage._matrix, other.storage._matrix, reduce))

    @overload
    def matmul(self, other: Tensor, reduce: str = ...) -> Tensor: ...
    @overload
    def matmul(self, other: SparseTensor, reduce: str = ...) -> SparseTensor: ...
    def matmul(self, other: Tensor, reduce: str = "sum") -> Tensor:  # type: ignore[misc]
        """`self @ other`: `spmm` for a dense operand, and `spspmm` for a sparse one.

        TorchScript cannot overload a method; there, `other` must be dense.

        >>> adj = SparseTensor.from_dense(torch.tensor([[1.0, 1.0], [0.0, 2.0]]))
        >>> adj.matmul(torch.tensor([[3.0], [5.0]]), "max")
        tensor([[ 5.],
                [10.]])
        """
        if not torch.jit.is_scripting() and isinstance(other, SparseTensor):
            return self.spspmm(other, reduce)
        return matmul.spmm(self.storage._matrix, other, reduce)

    def rmatmul(self, other: Tensor) -> Tensor:
        """`other @ self`: (..., M) to (..., N)."""
        return matmul.dense_times(other, self.storage._matrix)

    def t(self) -> SparseTensor:
        """The (N, M) transpose."""
        return self._of(transpose.transpose(self.storage._matrix))

    @property
    def T(self) -> SparseTensor:
        """`t()`."""
        return self.t()

    def to_symmetric(self, reduce: str = "sum") -> SparseTensor:
        """The entries of this matrix and of its transpose, merged. A sum doubles the diagonal."""
        return self._of(transpose.to_symmetric(self.storage._matrix, reduce))

    def remove_diag(self, k: int = 0) -> SparseTensor:
        """The matrix without its entries at the positions (r, r + k)."""
        return self._of(diagonal.remove_diag(self.storage._matrix, k))

    def set_diag(self, values: Tensor | None = None, k: int = 0) -> SparseTensor:
        """Replaces the D elements (r, r + k) with `values` (D, ...), by default with ones.

        Beside `values`, missing values count as ones, and integers are promoted.

        >>> SparseTensor.eye(2).set_diag(torch.tensor([7.0]), k=1).to_dense()
        tensor([[1., 7.],
                [0., 1.]])
        """
        return self._of(diagonal.set_diag(self.storage._matrix, values, k))

    def fill_diag(self, fill_value: float, k: int = 0) -> SparseTensor:
        """`set_diag` with one number. A matrix without values stays without if that is 1."""
        return self._of(diagonal.fill_diag(self.storage._matrix, fill_value, k))

    def get_diag(self, k: int = 0) -> Tensor:
        """The D elements (r, r + k) of `to_dense()`, as (D, ...)."""
        return diagonal.get_diag(self.storage._matrix, k)

    def sum(self, dim: int | None = None) -> Tensor:
        """The sum of the entries: (M, ...) for `dim` 1, (N, ...) for `dim` 0, and () for None.

        A dense axis gives one result for each entry. Integers are summed in int64. Here and in
        `mean`, `min` and `max`, no entries give 0.

        >>> SparseTensor.from_dense(torch.tensor([[1.0, 2.0], [0.0, 4.0]])).sum(1)
        tensor([3., 4.])
        """
        return reduce.reduction(self.storage._matrix, dim, "sum")

    def mean(self, dim: int | None = None) -> Tensor:
        """The mean of the stored entries, in the shapes of `sum`. That of integers is floating."""
        return reduce.reduction(self.storage._matrix, dim, "mean")

    def min(self, dim: int | None = None) -> Tensor:
        """The least stored entry, in the shapes of `sum`."""
        return reduce.reduction(self.storage._matrix, dim, "min")

    def max(self, dim: int | None = None) -> Tensor:
        """The greatest stored entry, in the shapes of `sum`."""
        return reduce.reduction(self.storage._matrix, dim, "max")

    # Arithmetic on the stored entries

    def _combined(self, operand: Tensor, multiplies: bool, in_place: bool) -> SparseTensor:
        matrix = arithmetic.combine(self.storage._matrix, operand, multiplies, in_place)
        if not in_place:
            return self._like(matrix)
        self.storage._hold(matrix)
        return self

    def add(self, other: Tensor | SparseTensor) -> SparseTensor:
        """Adds an (M, 1) or (1, N) tensor to the entries, or merges in those of a matrix.

        The sum of two matrices is coalesced. It has values if either has; missing ones then count
        as ones.
        """
        if isinstance(other, SparseTensor):
            return self._of(elementwise.union(self.storage._matrix, other.storage._matrix))
        return self._combined(arithmetic.at_entries(self.storage._matrix, other), False, False)

    def add_(self, other: Tensor | SparseTensor) -> SparseTensor:
        """`add` in place."""
        if isinstance(other, SparseTensor):
            self.storage = self.storage._of(
                elementwise.union(self.storage._matrix, other.storage._matrix)
            )
            return self
        return self._combined(arithmetic.at_entries(self.storage._matrix, other), False, True)

    def add_nnz(self, other: Tensor | float, layout: str | None = None) -> SparseTensor:
        """Adds `other`, which broadcasts to (nnz, ...) and is in the order of `layout`."""
        return self._combined(
            arithmetic.in_row_order(self.storage._matrix, other, layout), False, False
        )

    def add_nnz_(self, other: Tensor | float, layout: str | None = None) -> SparseTensor:
        """`add_nnz` in place."""
        return self._combined(
            arithmetic.in_row_order(self.storage._matrix, other, layout), False, True
        )

    def softmax(self, dim: int) -> SparseTensor:
        """Over the stored entries of each row if `dim` is 1, or of each column if it is 0.

        Values (nnz, H) have a softmax for each head. Later axes are those of the values, so there
        `dim=-1` is the axis of the heads.
        """
        return self.set_value(softmax_values(self.storage._matrix, dim), "coo")

    def mul(self, other: Tensor | SparseTensor) -> SparseTensor:
        """Scales by an (M, 1) or (1, N) tensor, or keeps the positions shared with a matrix.

        >>> SparseTensor.eye(2).mul(torch.tensor([[2.0], [3.0]])).get_diag()
        tensor([2., 3.])
        """
        if isinstance(other, SparseTensor):
            return self._of(elementwise.intersection(self.storage._matrix, other.storage._matrix))
        return self._combined(arithmetic.at_entries(self.storage._matrix, other), True, False)

    def mul_(self, other: Tensor | SparseTensor) -> SparseTensor:
        """`mul` in place."""
        if isinstance(other, SparseTensor):
            self.storage = self.storage._of(
                elementwise.intersection(self.storage._matrix, other.storage._matrix)
            )
            return self
        return self._combined(arithmetic.at_entries(self.storage._matrix, other), True, True)

    def mul_nnz(self, other: Tensor | float, layout: str | None = None) -> SparseTensor:
        """Scales by `other`, which broadcasts to (nnz, ...) and is in the order of `layout`."""
        return self._combined(
            arithmetic.in_row_order(self.storage._matrix, other, layout), True, False
        )

    def mul_nnz_(self, other: Tensor | float, layout: str | None = None) -> SparseTensor:
        """`mul_nnz` in place."""
        return self._combined(
            arithmetic.in_row_order(self.storage._matrix, other, layout), True, True
        )

    # Sampling and reordering

    def sample(self, num_neighbors: int, subset: Tensor | None = None) -> Tensor:
        """Columns drawn with replacement for each row, or each of `subset`: (S, num_neighbors).

        An empty row gives its own index, and raises if there is no such column.
        """
        return sampling.sample(self.storage._matrix, num_neighbors, subset)

    def sample_adj(
        self, subset: Tensor, num_neighbors: int, replace: bool = False
    ) -> tuple[SparseTensor, Tensor]:
        """An (S, C) sample of the rows `subset` (S,), and the node behind each column, (C,).

        Those nodes start with `subset`. A `num_neighbors` of -1 takes every neighbour.
        """
        matrix, nodes = sampling.sample_adj(self.storage._matrix, subset, num_neighbors, replace)
        return self._of(matrix), nodes

    def random_walk(
        self, start: Tensor, walk_length: int, p: float = 1.0, q: float = 1.0
    ) -> Tensor:
        """The nodes (S, walk_length + 1) visited from `start` (S,). p and q are node2vec's."""
        return sampling.random_walk(self.storage._matrix, start, walk_length, p, q)

    def saint_subgraph(self, node_idx: Tensor) -> tuple[SparseTensor, Tensor]:
        """The (S, S) subgraph among `node_idx` (S,), and the number here of each of its entries."""
        matrix, entries = sampling.saint_subgraph(self.storage._matrix, node_idx)
        return self._of(matrix), entries

    @python_only
    def partition(
        self,
        num_parts: int,
        recursive: bool = False,
        weighted: bool = False,
        node_weight: Tensor | None = None,
        balance_edge: bool = False,
    ) -> tuple[SparseTensor, Tensor, Tensor]:
        """The matrix ordered by METIS part, the pointers (num_parts + 1,) and the order (M,).

        Needs pymetis, which the `metis` extra installs.
        """
        matrix, partptr, perm = orders.partition(
            self.storage._matrix, num_parts, recursive, weighted, node_weight, balance_edge
        )
        return self._of(matrix), partptr, perm

    @python_only
    def reverse_cuthill_mckee(
        self, is_symmetric: bool | None = None
    ) -> tuple[SparseTensor, Tensor]:
        """The symmetrised matrix in an order that narrows its band, and that order (M,).

        Needs SciPy.
        """
        matrix, perm = orders.reverse_cuthill_mckee(self.storage._matrix, is_symmetric)
        return self._of(matrix), perm

    @python_only
    def reorder(self) -> tuple[SparseTensor, Tensor]:
        """The same graph, renumbered for faster products, and the order (M,) to put features in.

        The order is that of `reverse_cuthill_mckee`, but directions and values are kept. It helps a
        graph whose numbering hides its locality. Needs SciPy.

        >>> adj, order = SparseTensor.eye(3).reorder()
        >>> x = torch.randn(3, 8)[order]
        """
        matrix, perm = orders.reorder(self.storage._matrix)
        return self._of(matrix), perm

    # Conversions. `dtype` is that of the ones which stand in for missing values.

    def to_dense(self, dtype: DType | None = None) -> Tensor:
        """An (M, N, ...) tensor. Entries that share a position are added."""
        return convert.to_dense(self.storage._matrix, dtype)

    def to_torch_sparse_coo_tensor(self, dtype: DType | None = None) -> Tensor:
        """An uncoalesced (M, N, ...) torch COO tensor.

        Here and in the other conversions, `dtype` is that of the ones which stand in for missing
        values.
        """
        return convert.to_torch_coo(self.storage._matrix, dtype)

    def to_torch_sparse_csr_tensor(self, dtype: DType | None = None) -> Tensor:
        """An (M, N, ...) torch CSR tensor.

        Duplicates are kept, so `coalesce()` first for an elementwise function of torch's.
        """
        return convert.to_torch_csr(self.storage._matrix, dtype)

    def to_torch_sparse_csc_tensor(self, dtype: DType | None = None) -> Tensor:
        """An (M, N, ...) torch CSC tensor. Duplicates are kept."""
        return convert.to_torch_csc(self.storage._matrix, dtype)

    @python_only
    def to_scipy(self, layout: str | None = None, dtype: DType | None = None) -> Any:
        """An (M, N) SciPy matrix in the `layout` 'coo', 'csr' or 'csc'."""
        return scipy.to_scipy(self.storage._matrix, layout, dtype)

    @python_only
    def __repr__(self) -> str:
        plan, value = self.storage._plan, self.storage.value()
        row, col = plan.row(), plan.col
        parts = {"row": row, "col": col} | ({} if value is None else {"val": value})
        lines = [
            f"{name}={textwrap.indent(repr(t), ' ' * 4).lstrip()}" for name, t in parts.items()
        ]
        lines.append(f"size={tuple(self.sizes())}, nnz={self.nnz()}, density={self.density():.2%}")
        body = textwrap.indent(",\n".join(lines), " " * len("SparseTensor("))
        return f"SparseTensor({body.lstrip()})"

    # Casts of the values. They stand last, as their names hide built-in types in the class body.

    def bfloat16(self) -> SparseTensor:
        """`type(torch.bfloat16)`."""
        return self.type(torch.bfloat16, False)

    def half(self) -> SparseTensor:
        """`type(torch.float16)`."""
        return self.type(torch.float16, False)

    def float(self) -> SparseTensor:
        """`type(torch.float32)`."""
        return self.type(torch.float32, False)

    def double(self) -> SparseTensor:
        """`type(torch.float64)`."""
        return self.type(torch.float64, False)

    def bool(self) -> SparseTensor:
        """`type(torch.bool)`."""
        return self.type(torch.bool, False)

    def byte(self) -> SparseTensor:
        """`type(torch.uint8)`."""
        return self.type(torch.uint8, False)

    def char(self) -> SparseTensor:
        """`type(torch.int8)`."""
        return self.type(torch.int8, False)

    def short(self) -> SparseTensor:
        """`type(torch.int16)`."""
        return self.type(torch.int16, False)

    def int(self) -> SparseTensor:
        """`type(torch.int32)`."""
        return self.type(torch.int32, False)

    def long(self) -> SparseTensor:
        """`type(torch.int64)`."""
        return self.type(torch.int64, False)
