"""Functions on a matrix given as a [2, E] index, its values and its sizes."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ._arguments import entry_values, index_pair, integer, require_tensor, require_tensor_or_none
from ._ops.gather import take
from ._ops.indices import checked_index
from ._ops.sort import group_index
from ._sparse import duplicates, elementwise, matmul
from ._sparse.build import from_csr, from_parts
from ._sparse.matrix import Matrix
from ._sparse.scipy import require_scipy
from ._sparse.spspmm import spspmm as sparse_product


def _matrix(index: Tensor, value: Tensor | None, m: int, n: int, suffix: str = "") -> Matrix:
    row, col = index_pair(index, "index" + suffix)
    require_tensor_or_none(value, "value" + suffix)
    return from_parts(row, None, col, value, (m, n), False, False)


def _parts(matrix: Matrix) -> tuple[Tensor, Tensor | None]:
    return torch.stack([matrix.pattern.row(), matrix.pattern.col]), matrix.value


def coalesce(
    index: Tensor, value: Tensor | None, m: int, n: int, op: str = "add"
) -> tuple[Tensor, Tensor | None]:
    """Orders the entries by row and column, and merges those that share a cell with `op`.

    `index` is (2, E) and `value` (E, ...); the results have one entry for each cell.

    >>> coalesce(torch.tensor([[1, 0, 1], [0, 1, 0]]), torch.tensor([1, 2, 3]), 2, 2)
    (tensor([[0, 1],
            [1, 0]]), tensor([2, 4]))
    """
    return _parts(duplicates.coalesce(_matrix(index, value, m, n), op))


def transpose(
    index: Tensor, value: Tensor | None, m: int, n: int, coalesced: bool = True
) -> tuple[Tensor, Tensor | None]:
    """Swaps the rows and columns of `index` (2, E), and with `coalesced` coalesces the result."""
    row, col = index_pair(index, "index")
    require_tensor_or_none(value, "value")
    swapped = torch.stack([col, row])
    return coalesce(swapped, value, n, m) if coalesced else (swapped, value)


def eye(
    m: int, dtype: torch.dtype | None = None, device: torch.device | None = None
) -> tuple[Tensor, Tensor]:
    """The index (2, m) and the values (m,) of the m x m identity."""
    return torch.arange(m, device=device).repeat(2, 1), torch.ones(m, dtype=dtype, device=device)


def spmm(index: Tensor, value: Tensor | None, m: int, n: int, matrix: Tensor) -> Tensor:
    """`index` (2, E) and `value` (E,) times `matrix` (..., n, F): (..., m, F).

    The result has the promoted dtype. Each call sorts; a SparseTensor sorts once.
    """
    row, col = index_pair(index, "index")
    require_tensor(matrix, "matrix")
    rowptr, order = group_index(row, integer(m, "m"))
    value = entry_values(value, col)
    if value is not None:
        value = take(value, order)
        matrix = matrix.to(torch.promote_types(value.dtype, matrix.dtype))
    return matmul.spmm(from_csr(rowptr, take(col, order), value, (m, n)), matrix, "sum")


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
    """The index (2, E) and values (E,) of the product of an m x k and a k x n matrix.

    Any order is right, whatever `coalesced` says.
    """
    left, right = _matrix(indexA, valueA, m, k, "A"), _matrix(indexB, valueB, k, n, "B")
    return _parts(sparse_product(left, right, "sum"))


def spadd(
    indexA: Tensor, valueA: Tensor | None, indexB: Tensor, valueB: Tensor | None, m: int, n: int
) -> tuple[Tensor, Tensor | None]:
    """The index (2, E) and values (E, ...) of the coalesced sum of two m x n matrices."""
    return _parts(
        elementwise.union(_matrix(indexA, valueA, m, n, "A"), _matrix(indexB, valueB, m, n, "B"))
    )


def to_torch_sparse(index: Tensor, value: Tensor, m: int, n: int) -> Tensor:
    """An uncoalesced (m, n, ...) torch COO tensor of `index` (2, E) and `value` (E, ...)."""
    row, col = index_pair(index, "index")
    require_tensor(value, "value")
    checked = torch.stack([checked_index(row, m), checked_index(col, n)])
    return torch.sparse_coo_tensor(checked, value, [m, n] + list(value.shape[1:]))  # noqa: RUF005


def from_torch_sparse(A: Tensor) -> tuple[Tensor, Tensor]:
    """The coalesced index (2, E) and values (E, ...) of a torch COO tensor."""
    require_tensor(A, "A")
    coalesced = A.coalesce()
    return coalesced.indices(), coalesced.values()


def to_scipy(index: Tensor, value: Tensor, m: int, n: int) -> Any:
    """An (m, n) SciPy COO matrix of `index` (2, E) and `value` (E,), in the given order."""
    import scipy.sparse

    row, col = (part.numpy(force=True) for part in index_pair(index, "index"))
    require_tensor(value, "value")
    return scipy.sparse.coo_matrix((value.numpy(force=True), (row, col)), (m, n))


def from_scipy(A: Any) -> tuple[Tensor, Tensor]:
    """The index (2, E) and values (E,) of a SciPy sparse matrix."""
    require_scipy(A, "A")
    coo = A.tocoo()
    index = [torch.tensor(part, dtype=torch.int64) for part in (coo.row, coo.col)]
    return torch.stack(index), torch.tensor(coo.data)
