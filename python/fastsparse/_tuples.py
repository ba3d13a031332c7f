"""Functions on a matrix given as a [2, E] index, its values and its sizes."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ._ops import calls
from ._sparse import elementwise, matmul
from ._sparse.arguments import entry_values, index_pair
from ._sparse.build import from_csr
from ._sparse.spspmm import spspmm as sparse_product
from .storage import SparseStorage


def _storage(index: Tensor, value: Tensor | None, m: int, n: int) -> SparseStorage:
    row, col = index_pair(index, "index")
    return SparseStorage(row, None, col, value, (m, n), None, None, None, None, None, False, False)


def _parts(storage: SparseStorage) -> tuple[Tensor, Tensor | None]:
    return torch.stack([storage.row(), storage.col()]), storage.value()


def coalesce(
    index: Tensor, value: Tensor | None, m: int, n: int, op: str = "add"
) -> tuple[Tensor, Tensor | None]:
    """Orders the entries by row and column, and merges those that share a cell with `op`."""
    return _parts(_storage(index, value, m, n).coalesce(op))


def transpose(
    index: Tensor, value: Tensor | None, m: int, n: int, coalesced: bool = True
) -> tuple[Tensor, Tensor | None]:
    """Swaps rows and columns, and with `coalesced` also coalesces the result."""
    row, col = index_pair(index, "index")
    swapped = torch.stack([col, row])
    return coalesce(swapped, value, n, m) if coalesced else (swapped, value)


def eye(
    m: int, dtype: torch.dtype | None = None, device: torch.device | None = None
) -> tuple[Tensor, Tensor]:
    return torch.arange(m, device=device).repeat(2, 1), torch.ones(m, dtype=dtype, device=device)


def spmm(index: Tensor, value: Tensor | None, m: int, n: int, matrix: Tensor) -> Tensor:
    """Sparse times dense, in the promoted dtype. Each call sorts; a SparseTensor sorts once."""
    row, col = index_pair(index, "index")
    rowptr, order = calls.group_index(row, m)
    value = entry_values(value, col)
    if value is not None:
        value = calls.take(value, order)
        matrix = matrix.to(torch.promote_types(value.dtype, matrix.dtype))
    return matmul.spmm(from_csr(rowptr, calls.take(col, order), value, (m, n)), matrix, "sum")


def spspmm(
    indexA: Tensor,
    valueA: Tensor | None,
    indexB: Tensor,
    valueB: Tensor | None,
    m: int,
    k: int,
    n: int,
    coalesced: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """The product of an m x k and a k x n matrix. Any order is right, whatever `coalesced` says."""
    left, right = _storage(indexA, valueA, m, k), _storage(indexB, valueB, k, n)
    return _parts(sparse_product(left, right, "sum"))


def spadd(
    indexA: Tensor, valueA: Tensor | None, indexB: Tensor, valueB: Tensor | None, m: int, n: int
) -> tuple[Tensor, Tensor | None]:
    """The coalesced sum of two m x n matrices."""
    return _parts(elementwise.union(_storage(indexA, valueA, m, n), _storage(indexB, valueB, m, n)))


def to_torch_sparse(index: Tensor, value: Tensor, m: int, n: int) -> Tensor:
    """An uncoalesced torch COO tensor."""
    row, col = index_pair(index, "index")
    checked = torch.stack([calls.checked_index(row, m), calls.checked_index(col, n)])
    return torch.sparse_coo_tensor(checked, value, [m, n] + list(value.shape[1:]))  # noqa: RUF005


def from_torch_sparse(A: Tensor) -> tuple[Tensor, Tensor]:
    """The coalesced entries of a torch COO tensor."""
    coalesced = A.coalesce()
    return coalesced.indices(), coalesced.values()


def to_scipy(index: Tensor, value: Tensor, m: int, n: int) -> Any:
    """A SciPy COO matrix with the entries in the given order."""
    import scipy.sparse

    row, col = (part.numpy(force=True) for part in index_pair(index, "index"))
    return scipy.sparse.coo_matrix((value.numpy(force=True), (row, col)), (m, n))


def from_scipy(A: Any) -> tuple[Tensor, Tensor]:
    coo = A.tocoo()
    index = [torch.tensor(part, dtype=torch.int64) for part in (coo.row, coo.col)]
    return torch.stack(index), torch.tensor(coo.data)
