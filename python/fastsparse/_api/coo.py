"""Functions on a matrix given as a [2, E] index, its values and its sizes.

`index` is (2, E), in any order, and the matrix is `m` x `n`. A sparse result is `(index, value)`.
These functions sort at each call, so build a `SparseTensor` for a matrix that is used again.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .._ops.gather import gather, take
from .._ops.indices import checked_index
from .._ops.sort import group_index
from .._ops.spmm_unsorted import spmm_unsorted
from .._runtime.arguments import (
    entry_values,
    index_pair,
    integer,
    require_tensor,
    require_tensor_or_none,
    size_covering,
)
from .._scatter.scatter import scatter_sum
from .._sparse import duplicates, elementwise, matmul
from .._sparse.build import from_csr, from_parts
from .._sparse.matrix import Matrix
from .._sparse.scipy import require_scipy
from .._sparse.spspmm import spspmm as spgemm


def _matrix(index: Tensor, value: Tensor | None, m: int, n: int, suffix: str = "") -> Matrix:
    row, col = index_pair(index, "index" + suffix)
    require_tensor_or_none(value, "value" + suffix)
    return from_parts(row, None, col, value, (m, n), False, False)


def _parts(matrix: Matrix) -> tuple[Tensor, Tensor | None]:
    return torch.stack([matrix.plan.row(), matrix.plan.col]), matrix.value


def coalesce(
    index: Tensor, value: Tensor | None, m: int, n: int, op: str = "add"
) -> tuple[Tensor, Tensor | None]:
    """Orders the entries by row and column, and merges those that share a position with `op`.

    `index` is (2, E) and `value` (E, ...); the results have one entry for each position. `op` is
    'add', 'sum', 'mul', 'mean', 'min' or 'max'.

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


def has_heads(value: Tensor, num_entries: int, n: int, matrix: Tensor) -> bool:
    """Values (E, H) for a matrix (n, H, F), unless they may as well be a batch (B, E)."""
    if value.dim() != 2 or value.size(0) != num_entries or matrix.dim() != 3:
        return False
    may_be_batch = value.size(1) in [1, num_entries] and matrix.size(0) in [1, num_entries]
    return not (may_be_batch and matrix.size(1) == n)


def _batch_product(entries: Matrix, value: Tensor, matrix: Tensor) -> Tensor:
    """For `value` (E, ...) and `matrix` (..., n, F). Each member of the batch becomes a head."""
    if matrix.dim() < 2:
        raise ValueError("a batch of values needs a matrix of shape [..., n, F]")
    by_batch = value.movedim(0, value.dim() - 1)
    empties = torch.broadcast_tensors(by_batch[..., :0], matrix[..., :0, :0].flatten(-2))
    batch = list(empties[0].shape[:-1])  # TorchScript has no broadcast_shapes
    by_batch = by_batch.expand(batch + [-1]).flatten(0, -2)  # noqa: RUF005
    matrix = matrix.expand(batch + [-1, -1]).flatten(0, -3)  # noqa: RUF005
    out = matmul.spmm(entries.with_value(by_batch.t()), matrix.transpose(0, 1), "sum")
    return out.transpose(0, 1).contiguous().unflatten(0, batch)


def _is_plain_product(col: Tensor, value: Tensor, n: int, matrix: Tensor) -> bool:
    """One floating value for each entry, and nothing to promote."""
    is_alike = value.dtype == matrix.dtype and value.is_floating_point()
    return is_alike and value.shape == col.shape and matrix.dim() > 1 and matrix.size(-2) == n


def _product_by_terms(
    row: Tensor, col: Tensor, value: Tensor | None, m: int, n: int, matrix: Tensor
) -> Tensor:
    """For the dtypes that have no product kernel."""
    if matrix.dim() < 2 or matrix.size(-2) != n:
        raise ValueError(f"matrix has shape {list(matrix.shape)}, but it must be [..., {n}, F]")
    terms = gather(matrix, -2, col.numel(), col, None, None)
    return scatter_sum(terms if value is None else terms * value.unsqueeze(-1), row, -2, None, m)


def spmm(index: Tensor, value: Tensor | None, m: int, n: int, matrix: Tensor) -> Tensor:
    """`index` (2, E) and `value` (..., E) times `matrix` (..., n, F): (..., m, F).

    Leading axes broadcast, and the result has the promoted dtype. Values (E, H) with a matrix (n,
    H, F) are heads, unless H equals both E and n.
    """
    row, col = index_pair(index, "index")
    require_tensor(matrix, "matrix")
    require_tensor_or_none(value, "value")
    m = size_covering(row) if m is None else integer(m, "m")
    if value is not None and _is_plain_product(col, value, n, matrix):
        return spmm_unsorted(row, col, value, matrix, m)
    dtype = matrix.dtype if value is None else torch.promote_types(value.dtype, matrix.dtype)
    if dtype == torch.bool or matrix.is_complex() or (value is not None and value.is_complex()):
        return _product_by_terms(row, col, value, m, n, matrix)
    rowptr, order = group_index(row, m)
    entries = from_csr(rowptr, take(col, order), None, (m, n))
    if value is None:
        return matmul.spmm(entries, matrix, "sum")
    matrix = matrix.to(dtype)
    is_batch = value.dim() > 1 and not has_heads(value, col.numel(), n, matrix)
    if is_batch:
        value = value.movedim(value.dim() - 1, 0)
    if value.dim() == 0 or value.size(0) == 1:
        value = value.expand([col.numel()] + list(value.shape[1:]))  # noqa: RUF005
    checked = entry_values(value, col)
    assert checked is not None
    if is_batch:
        return _batch_product(entries, take(checked, order), matrix)
    return matmul.spmm(entries.with_value(take(checked, order)), matrix, "sum")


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
    return _parts(spgemm(left, right, "sum"))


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
