"""The SparseTensor class. Its methods delegate to the functions in `_sparse`."""

from __future__ import annotations

import builtins
import textwrap
from typing import Any, overload

import torch
from torch import Tensor

from ._sampling import matrices as sampling
from ._sparse import (
    arithmetic,
    convert,
    diagonal,
    elementwise,
    matmul,
    properties,
    reduce,
    scipy,
    selection,
    spspmm,
    subscript,
    transpose,
)
from ._sparse.arguments import index_pair
from ._sparse.softmax import softmax_values
from ._torch_private import python_only
from ._types import Device, DType, IndicesAndValue
from .storage import SparseStorage

__all__ = ["SparseTensor"]


class SparseTensor:
    """An M x N sparse matrix with optional values, each of which may itself be a tensor.

    Give `col` with `row`, `rowptr` or both, as int32 or int64, in any order. Without values, every
    entry counts as 1. Duplicates are kept; see `coalesce`.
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
        if not torch.jit.is_scripting():
            out = object.__new__(SparseTensor)
        else:
            # TorchScript can only make an object through its constructor.
            none = storage._col[:0]
            out = SparseTensor(none, None, none, None, (0, 0), True, True)
        out.storage = storage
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
        row, col = index_pair(edge_index, "edge_index")
        return SparseTensor(row, None, col, edge_attr, sparse_sizes, is_sorted, trust_data)

    @classmethod
    @python_only
    def from_dense(cls, mat: Tensor, has_value: bool = True) -> SparseTensor:
        return cls.from_storage(convert.from_dense(mat, has_value))

    @classmethod
    @python_only
    def from_torch_sparse_coo_tensor(cls, mat: Tensor, has_value: bool = True) -> SparseTensor:
        return cls.from_storage(convert.from_torch_coo(mat, has_value))

    @classmethod
    @python_only
    def from_torch_sparse_csr_tensor(cls, mat: Tensor, has_value: bool = True) -> SparseTensor:
        return cls.from_storage(convert.from_torch_csr(mat, has_value))

    @classmethod
    @python_only
    def from_scipy(cls, mat: Any, has_value: bool = True) -> SparseTensor:
        return cls.from_storage(scipy.from_scipy(mat, has_value))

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
        storage = convert.eye(M, M if N is None else N, has_value, dtype, device)
        return cls.from_storage(storage.fill_cache_() if fill_cache else storage)

    def copy(self) -> SparseTensor:
        """Shares the tensors with this matrix."""
        return self.from_storage(self.storage.copy())

    def clone(self) -> SparseTensor:
        return self.from_storage(self.storage.clone())

    # Indices and values

    def coo(self) -> IndicesAndValue:
        return self.storage.row(), self.storage.col(), self.storage.value()

    def csr(self) -> IndicesAndValue:
        return self.storage.rowptr(), self.storage.col(), self.storage.value()

    def csc(self) -> IndicesAndValue:
        return transpose.csc(self.storage)

    def has_value(self) -> bool:
        return self.storage.has_value()

    def set_value_(self, value: Tensor | None, layout: str | None = None) -> SparseTensor:
        self.storage.set_value_(value, layout)
        return self

    def set_value(self, value: Tensor | None, layout: str | None = None) -> SparseTensor:
        return self.from_storage(self.storage.set_value(value, layout))

    def fill_value_(self, fill_value: float, dtype: DType | None = None) -> SparseTensor:
        value = torch.full((self.nnz(),), fill_value, dtype=dtype, device=self.device())
        return self.set_value_(value, "coo")

    def fill_value(self, fill_value: float, dtype: DType | None = None) -> SparseTensor:
        return self.copy().fill_value_(fill_value, dtype)

    def is_coalesced(self) -> bool:
        return self.storage.is_coalesced()

    def coalesce(self, reduce: str = "sum") -> SparseTensor:
        return self.from_storage(self.storage.coalesce(reduce))

    def fill_cache_(self) -> SparseTensor:
        self.storage.fill_cache_()
        return self

    def clear_cache_(self) -> SparseTensor:
        self.storage.clear_cache_()
        return self

    # Sizes

    def sparse_sizes(self) -> tuple[int, int]:
        return self.storage.sparse_sizes()

    def sparse_size(self, dim: int) -> int:
        return self.storage.sparse_size(dim)

    def sizes(self) -> list[int]:
        return convert.sizes(self.storage)

    def size(self, dim: int) -> int:
        return self.sizes()[dim]

    def dim(self) -> int:
        return len(self.sizes())

    def nnz(self) -> int:
        return self.storage.col().numel()

    def numel(self) -> int:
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
        return properties.density(self.storage)

    def sparsity(self) -> float:
        return 1 - self.density()

    def avg_row_length(self) -> float:
        return properties.average_length(self.storage, 0)

    def avg_col_length(self) -> float:
        return properties.average_length(self.storage, 1)

    def bandwidth(self) -> int:
        """The greatest distance of an entry from the main diagonal."""
        return properties.bandwidth(self.storage)

    def avg_bandwidth(self) -> float:
        return properties.average_bandwidth(self.storage)

    def bandwidth_proportion(self, bandwidth: int) -> float:
        return properties.bandwidth_proportion(self.storage, bandwidth)

    def is_symmetric(self) -> bool:
        return properties.is_symmetric(self.storage)

    @python_only
    def __eq__(self, other: object) -> bool:
        return isinstance(other, SparseTensor) and properties.equal(self.storage, other.storage)

    def is_quadratic(self) -> bool:
        return self.sparse_size(0) == self.sparse_size(1)

    # Autograd

    def requires_grad(self) -> bool:
        value = self.storage.value()
        return value is not None and value.requires_grad

    def requires_grad_(
        self, requires_grad: bool = True, dtype: DType | None = None
    ) -> SparseTensor:
        if requires_grad and not self.has_value():
            self.fill_value_(1.0, dtype)
        value = self.storage.value()
        if value is not None:
            value.requires_grad_(requires_grad)
        return self

    def detach_(self) -> SparseTensor:
        value = self.storage.value()
        return self.set_value_(None if value is None else value.detach(), "coo")

    def detach(self) -> SparseTensor:
        return self.copy().detach_()

    # Device and dtype

    def device(self) -> Device:
        return self.storage.col().device

    def is_cuda(self) -> bool:
        return self.storage.col().is_cuda

    def to_device(self, device: Device, non_blocking: bool = False) -> SparseTensor:
        return self._with(self.storage.to_device(device, non_blocking))

    def device_as(self, tensor: Tensor, non_blocking: bool = False) -> SparseTensor:
        return self.to_device(tensor.device, non_blocking)

    def cpu(self) -> SparseTensor:
        return self.to_device(torch.device("cpu"), False)

    @python_only
    def cuda(
        self, device: Device | int | str | None = None, non_blocking: bool = False
    ) -> SparseTensor:
        return self.to_device(torch.device("cuda" if device is None else device), non_blocking)

    @python_only
    def pin_memory(self) -> SparseTensor:
        return self.from_storage(self.storage.pin_memory())

    @python_only
    def is_pinned(self) -> bool:
        return self.storage.is_pinned()

    @python_only
    def share_memory_(self) -> SparseTensor:
        self.storage.share_memory_()
        return self

    @python_only
    def is_shared(self) -> bool:
        return self.storage.is_shared()

    def dtype(self) -> DType:
        value = self.storage.value()
        return torch.float32 if value is None else value.dtype

    def is_floating_point(self) -> bool:
        value = self.storage.value()
        return value is None or value.is_floating_point()

    def type(self, dtype: DType, non_blocking: bool = False) -> SparseTensor:
        return self._with(self.storage.type(dtype, non_blocking))

    def type_as(self, tensor: Tensor, non_blocking: bool = False) -> SparseTensor:
        return self.type(tensor.dtype, non_blocking)

    @python_only
    def to(self, *args: Any, **kwargs: Any) -> SparseTensor:
        """Takes what `Tensor.to` takes. A dtype applies to the values alone."""
        like = torch.empty(0, dtype=self.dtype(), device=self.device()).to(*args, **kwargs)
        flags = [arg for arg in args if isinstance(arg, builtins.bool)]
        non_blocking = kwargs.get("non_blocking", flags[:1] == [True])
        out = self.type(like.dtype).to_device(like.device, non_blocking)
        return out.clone() if kwargs.get("copy", flags[1:] == [True]) else out

    def _with(self, storage: SparseStorage) -> SparseTensor:
        return self if storage is self.storage else self.from_storage(storage)

    # Submatrices

    def narrow(self, dim: int, start: int, length: int) -> SparseTensor:
        return self.from_storage(selection.narrow(self.storage, dim, start, length))

    def __narrow_diag__(self, start: tuple[int, int], length: tuple[int, int]) -> SparseTensor:
        """One block of a block-diagonal matrix."""
        return self.from_storage(selection.diagonal_block(self.storage, start, length))

    def select(self, dim: int, idx: int) -> SparseTensor:
        """Keeps the axis, with size 1."""
        return self.narrow(dim, idx, 1)

    def index_select(self, dim: int, idx: Tensor) -> SparseTensor:
        return self.from_storage(selection.index_select(self.storage, dim, idx))

    def masked_select(self, dim: int, mask: Tensor) -> SparseTensor:
        return self.from_storage(selection.masked_select(self.storage, dim, mask))

    def index_select_nnz(self, idx: Tensor, layout: str | None = None) -> SparseTensor:
        """Keeps the entries with these numbers, counted in the order of `layout`."""
        return self.from_storage(selection.index_select_nnz(self.storage, idx, layout))

    def masked_select_nnz(self, mask: Tensor, layout: str | None = None) -> SparseTensor:
        return self.from_storage(selection.masked_select_nnz(self.storage, mask, layout))

    def permute(self, perm: Tensor) -> SparseTensor:
        """`self[perm, perm]` for a square matrix."""
        return self.from_storage(selection.permute(self.storage, perm))

    @python_only
    def __getitem__(self, key: Any) -> SparseTensor:
        """Each subscript applies to its own axis, so two lists give a submatrix, not pairs."""
        return self.from_storage(subscript.subscript(self.storage, key))

    # Linear algebra

    def spmm(self, other: Tensor, reduce: str = "sum") -> Tensor:
        return matmul.spmm(self.storage, other, reduce)

    def spspmm(self, other: SparseTensor, reduce: str = "sum") -> SparseTensor:
        return self.from_storage(spspmm.spspmm(self.storage, other.storage, reduce))

    @overload
    def matmul(self, other: Tensor, reduce: str = ...) -> Tensor: ...
    @overload
    def matmul(self, other: SparseTensor, reduce: str = ...) -> SparseTensor: ...
    def matmul(self, other: Tensor, reduce: str = "sum") -> Tensor:  # type: ignore[misc]
        """`self @ other`, with 'sum', 'mean', 'min' or 'max' over the entries of each row.

        TorchScript cannot overload a method; there, `other` must be dense.
        """
        if not torch.jit.is_scripting() and isinstance(other, SparseTensor):
            return self.spspmm(other, reduce)
        return matmul.spmm(self.storage, other, reduce)

    @overload
    def __matmul__(self, other: Tensor) -> Tensor: ...
    @overload
    def __matmul__(self, other: SparseTensor) -> SparseTensor: ...
    @python_only
    def __matmul__(self, other: Tensor | SparseTensor) -> Tensor | SparseTensor:
        if isinstance(other, SparseTensor):
            return self.spspmm(other)
        return matmul.spmm(self.storage, other, "sum")

    def t(self) -> SparseTensor:
        return self.from_storage(transpose.transpose(self.storage))

    def to_symmetric(self, reduce: str = "sum") -> SparseTensor:
        """The entries of this matrix and of its transpose, merged. A sum doubles the diagonal."""
        return self.from_storage(transpose.to_symmetric(self.storage, reduce))

    def remove_diag(self, k: int = 0) -> SparseTensor:
        return self.from_storage(diagonal.remove_diag(self.storage, k))

    def set_diag(self, values: Tensor | None = None, k: int = 0) -> SparseTensor:
        """Replaces diagonal `k`, by default with ones. A matrix without values stays without."""
        return self.from_storage(diagonal.set_diag(self.storage, values, k))

    def fill_diag(self, fill_value: float, k: int = 0) -> SparseTensor:
        return self.from_storage(diagonal.fill_diag(self.storage, fill_value, k))

    def get_diag(self, k: int = 0) -> Tensor:
        return diagonal.get_diag(self.storage, k)

    def sum(self, dim: int | None = None) -> Tensor:
        return reduce.reduction(self.storage, dim, "sum")

    def mean(self, dim: int | None = None) -> Tensor:
        return reduce.reduction(self.storage, dim, "mean")

    def min(self, dim: int | None = None) -> Tensor:
        return reduce.reduction(self.storage, dim, "min")

    def max(self, dim: int | None = None) -> Tensor:
        return reduce.reduction(self.storage, dim, "max")

    # Arithmetic on the stored entries

    def _combined(self, operand: Tensor, multiplies: bool, in_place: bool) -> SparseTensor:
        return self._with(arithmetic.combine(self.storage, operand, multiplies, in_place))

    def add(self, other: Tensor | SparseTensor) -> SparseTensor:
        """Adds an (M, 1) or (1, N) tensor to the entries, or merges in those of a matrix."""
        if isinstance(other, SparseTensor):
            return self.from_storage(elementwise.union(self.storage, other.storage))
        return self._combined(arithmetic.at_entries(self.storage, other), False, False)

    def add_(self, other: Tensor | SparseTensor) -> SparseTensor:
        if isinstance(other, SparseTensor):
            self.storage = elementwise.union(self.storage, other.storage)
            return self
        return self._combined(arithmetic.at_entries(self.storage, other), False, True)

    def add_nnz(self, other: Tensor, layout: str | None = None) -> SparseTensor:
        """`other` broadcasts to one element for each entry, in the order of `layout`."""
        return self._combined(arithmetic.in_row_order(self.storage, other, layout), False, False)

    def add_nnz_(self, other: Tensor, layout: str | None = None) -> SparseTensor:
        return self._combined(arithmetic.in_row_order(self.storage, other, layout), False, True)

    @python_only
    def __add__(self, other: Tensor | SparseTensor) -> SparseTensor:
        return self.add(other)

    @python_only
    def __radd__(self, other: Tensor) -> SparseTensor:
        return self.add(other)

    @python_only
    def __iadd__(self, other: Tensor | SparseTensor) -> SparseTensor:
        return self.add_(other)

    def softmax(self, dim: int) -> SparseTensor:
        """Over the stored entries of each row if `dim` is 1, or of each column if it is 0."""
        return self.set_value(softmax_values(self.storage, dim), "coo")

    def mul(self, other: Tensor | SparseTensor) -> SparseTensor:
        """Scales by an (M, 1) or (1, N) tensor, or keeps the cells shared with a matrix."""
        if isinstance(other, SparseTensor):
            return self.from_storage(elementwise.intersection(self.storage, other.storage))
        return self._combined(arithmetic.at_entries(self.storage, other), True, False)

    def mul_(self, other: Tensor | SparseTensor) -> SparseTensor:
        if isinstance(other, SparseTensor):
            self.storage = elementwise.intersection(self.storage, other.storage)
            return self
        return self._combined(arithmetic.at_entries(self.storage, other), True, True)

    def mul_nnz(self, other: Tensor, layout: str | None = None) -> SparseTensor:
        """`other` broadcasts to one element for each entry, in the order of `layout`."""
        return self._combined(arithmetic.in_row_order(self.storage, other, layout), True, False)

    def mul_nnz_(self, other: Tensor, layout: str | None = None) -> SparseTensor:
        return self._combined(arithmetic.in_row_order(self.storage, other, layout), True, True)

    @python_only
    def __mul__(self, other: Tensor | SparseTensor) -> SparseTensor:
        return self.mul(other)

    @python_only
    def __rmul__(self, other: Tensor) -> SparseTensor:
        return self.mul(other)

    @python_only
    def __imul__(self, other: Tensor | SparseTensor) -> SparseTensor:
        return self.mul_(other)

    # Sampling and reordering

    def sample(self, num_neighbors: int, subset: Tensor | None = None) -> Tensor:
        """Columns drawn with replacement for each row, or for each row of `subset`."""
        return sampling.sample(self.storage, num_neighbors, subset)

    def sample_adj(
        self, subset: Tensor, num_neighbors: int, replace: bool = False
    ) -> tuple[SparseTensor, Tensor]:
        """A sample of the rows in `subset`, and the node behind each of its columns."""
        storage, nodes = sampling.sample_adj(self.storage, subset, num_neighbors, replace)
        return self.from_storage(storage), nodes

    def random_walk(self, start: Tensor, walk_length: int) -> Tensor:
        return sampling.random_walk(self.storage, start, walk_length)

    def saint_subgraph(self, node_idx: Tensor) -> tuple[SparseTensor, Tensor]:
        """The subgraph that the nodes induce, and the number of each of its entries in this one."""
        storage, entries = sampling.saint_subgraph(self.storage, node_idx)
        return self.from_storage(storage), entries

    @python_only
    def partition(
        self,
        num_parts: int,
        recursive: bool = False,
        weighted: bool = False,
        node_weight: Tensor | None = None,
        balance_edge: bool = False,
    ) -> tuple[SparseTensor, Tensor, Tensor]:
        """The matrix with its nodes ordered by METIS part, the parts' pointers, and that order."""
        storage, partptr, perm = sampling.partition(
            self.storage, num_parts, recursive, weighted, node_weight, balance_edge
        )
        return self.from_storage(storage), partptr, perm

    @python_only
    def reverse_cuthill_mckee(
        self, is_symmetric: bool | None = None
    ) -> tuple[SparseTensor, Tensor]:
        """The matrix in an order that narrows its band, and that order."""
        storage, perm = sampling.reverse_cuthill_mckee(self.storage, is_symmetric)
        return self.from_storage(storage), perm

    @python_only
    def reorder(self) -> tuple[SparseTensor, Tensor]:
        """The same graph, renumbered for faster products, and the order to put features in."""
        storage, perm = sampling.reorder(self.storage)
        return self.from_storage(storage), perm

    # Conversions. `dtype` is that of the ones which stand in for missing values.

    def to_dense(self, dtype: DType | None = None) -> Tensor:
        return convert.to_dense(self.storage, dtype)

    def to_torch_sparse_coo_tensor(self, dtype: DType | None = None) -> Tensor:
        return convert.to_torch_coo(self.storage, dtype)

    def to_torch_sparse_csr_tensor(self, dtype: DType | None = None) -> Tensor:
        return convert.to_torch_csr(self.storage, dtype)

    def to_torch_sparse_csc_tensor(self, dtype: DType | None = None) -> Tensor:
        return convert.to_torch_csc(self.storage, dtype)

    @python_only
    def to_scipy(self, layout: str | None = None, dtype: DType | None = None) -> Any:
        return scipy.to_scipy(self.storage, layout, dtype)

    @python_only
    def __repr__(self) -> str:
        row, col, value = self.coo()
        parts = {"row": row, "col": col} | ({} if value is None else {"val": value})
        lines = [
            f"{name}={textwrap.indent(repr(t), ' ' * 4).lstrip()}" for name, t in parts.items()
        ]
        lines.append(f"size={tuple(self.sizes())}, nnz={self.nnz()}, density={self.density():.2%}")
        body = textwrap.indent(",\n".join(lines), " " * len("SparseTensor("))
        return f"SparseTensor({body.lstrip()})"

    # Casts of the values. They stand last, as their names hide built-in types in the class body.

    def bfloat16(self) -> SparseTensor:
        return self.type(torch.bfloat16, False)

    def half(self) -> SparseTensor:
        return self.type(torch.float16, False)

    def float(self) -> SparseTensor:
        return self.type(torch.float32, False)

    def double(self) -> SparseTensor:
        return self.type(torch.float64, False)

    def bool(self) -> SparseTensor:
        return self.type(torch.bool, False)

    def byte(self) -> SparseTensor:
        return self.type(torch.uint8, False)

    def char(self) -> SparseTensor:
        return self.type(torch.int8, False)

    def short(self) -> SparseTensor:
        return self.type(torch.int16, False)

    def int(self) -> SparseTensor:
        return self.type(torch.int32, False)

    def long(self) -> SparseTensor:
        return self.type(torch.int64, False)
