"""Conversions to and from SciPy, which is imported only when one is called."""

from typing import Any

import torch

from ..storage import SparseStorage
from .arguments import get_layout
from .convert import check_indices, values_or_ones


def from_scipy(mat: Any, has_value: bool) -> SparseStorage:
    # tocsr also sums the duplicates of a COO matrix, as torch_sparse does.
    csr = mat.tocsr()
    return SparseStorage(
        rowptr=torch.tensor(csr.indptr, dtype=torch.int64),
        col=torch.tensor(csr.indices, dtype=torch.int64),
        value=torch.tensor(csr.data) if has_value else None,
        sparse_sizes=csr.shape,
    )


def to_scipy(storage: SparseStorage, layout: str | None, dtype: torch.dtype | None) -> Any:
    import scipy.sparse

    layout = get_layout(layout)
    value = values_or_ones(storage, dtype).detach()
    if value.dim() != 1:
        raise ValueError(
            f"SciPy holds one value per entry, not values of shape {list(value.shape)}"
        )
    check_indices(storage)
    parts = [part.cpu().numpy() for part in (value, storage.col(), storage._row_pointers())]
    # SciPy sorts and merges in place, which must not reach the storage.
    return scipy.sparse.csr_matrix(tuple(parts), storage.sparse_sizes(), copy=True).asformat(layout)
