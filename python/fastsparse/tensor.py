"""The SparseTensor class. Its methods delegate to the functions in `_sparse`."""

from __future__ import annotations

import builtins
import textwrap
from typing import Any

import torch
from torch import Tensor

from ._sparse import arithmetic, convert, diagonal, matmul, reduce, scipy, transpose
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
        if edge_index.dim() != 2 or edge_index.size(0) != 2:
            raise ValueError(
                f"edge_index has shape {list(edge_index.shape)}, but it must be [2, E]"
            )
        return SparseTensor(
            edge_index[0], None, edge_index[1], edge_attr, sparse_sizes, is_sorted, trust_data
        )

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

    # Linear algebra

    def spmm(self, other: Tensor, reduce: str = "sum") -> Tensor:
        return matmul.spmm(self.storage, other, reduce)

    def matmul(self, other: Tensor, reduce: str = "sum") -> Tensor:
        """`self @ other`, with 'sum', 'mean', 'min' or 'max' over the entries of each row."""
        return matmul.spmm(self.storage, other, reduce)

    @python_only
    def __matmul__(self, other: Tensor) -> Tensor:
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

    def mul(self, other: Tensor) -> SparseTensor:
        """Scales the rows by an (M, 1) tensor or the columns by a (1, N) tensor."""
        return self.set_value(arithmetic.scaled_values(self.storage, other), "coo")

    @python_only
    def __mul__(self, other: Tensor) -> SparseTensor:
        return self.mul(other)

    @python_only
    def __rmul__(self, other: Tensor) -> SparseTensor:
        return self.mul(other)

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
        cells = self.sparse_size(0) * self.sparse_size(1)
        density = self.nnz() / cells if cells > 0 else 0.0
        lines.append(f"size={tuple(self.sizes())}, nnz={self.nnz()}, density={density:.2%}")
        body = textwrap.indent(",\n".join(lines), " " * len("SparseTensor("))
        return f"SparseTensor({body.lstrip()})"


torch.serialization.add_safe_globals([SparseTensor, SparseStorage])
