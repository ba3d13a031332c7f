"""Conversions to and from SciPy, which is imported only when one is called."""

from typing import Any

import torch

from .._runtime.arguments import get_layout
from .build import from_parts
from .convert import check_indices
from .matrix import Matrix
from .values import values_or_ones


def require_scipy(value: Any, name: str) -> None:
    if not hasattr(value, "tocsr"):
        raise TypeError(f"{name} must be a SciPy sparse matrix, not {type(value).__name__}")


def from_scipy(mat: Any, has_value: bool) -> Matrix:
    require_scipy(mat, "mat")
    # tocsr also sums the duplicates of a COO matrix, as torch_sparse does.
    csr = mat.tocsr()
    rowptr, col = (torch.tensor(part, dtype=torch.int64) for part in (csr.indptr, csr.indices))
    value = torch.tensor(csr.data) if has_value else None
    return from_parts(None, rowptr, col, value, csr.shape, is_sorted=False, trust_data=False)


def to_scipy(matrix: Matrix, layout: str | None, dtype: torch.dtype | None) -> Any:
    import scipy.sparse

    layout = get_layout(layout)
    value = values_or_ones(matrix, dtype).detach()
    if value.dim() != 1:
        raise ValueError(
            f"SciPy holds one value per entry, not values of shape {list(value.shape)}"
        )
    check_indices(matrix)
    parts = [part.cpu().numpy() for part in (value, matrix.plan.col, matrix.plan.rowptr())]
    # SciPy sorts and merges in place, which must not reach the matrix.
    return scipy.sparse.csr_matrix(tuple(parts), matrix.plan.sizes, copy=True).asformat(layout)
