"""Sparse times sparse."""

from __future__ import annotations

import torch
from torch import Tensor

from .._ops import calls
from .._ops.spspmm import product_pattern, product_values
from ..storage import SparseStorage
from .build import from_coo, from_csr
from .convert import values_or_ones


def spspmm(left: SparseStorage, right: SparseStorage, reduce: str) -> SparseStorage:
    """The product is coalesced and keeps sums that cancel. It has values if either factor has."""
    if reduce != "sum" and reduce != "add":
        raise ValueError(f"reduce is '{reduce}', but two sparse matrices allow only 'sum' or 'add'")
    if left._sparse_sizes[1] != right._sparse_sizes[0]:
        raise ValueError(
            f"cannot multiply sparse matrices of sizes {list(left._sparse_sizes)} and "
            f"{list(right._sparse_sizes)}"
        )
    if left._col.device != right._col.device:
        raise ValueError(
            f"the left matrix is on {left._col.device}, but the right one is on {right._col.device}"
        )
    dtype = _common_dtype(left._value, right._value)
    if dtype is None:
        return _product(left, right, None)
    wide = _accumulator(dtype)
    values = values_or_ones(left, wide).to(wide), values_or_ones(right, wide).to(wide)
    return _product(left, right, values).type(dtype, False)


def _common_dtype(left: Tensor | None, right: Tensor | None) -> torch.dtype | None:
    dtype: torch.dtype | None = None
    for value in [left, right]:
        if value is not None:
            if value.dim() != 1:
                raise ValueError(
                    "a product of sparse matrices needs one value per entry, not values of shape "
                    f"{list(value.shape)}"
                )
            dtype = value.dtype if dtype is None else torch.promote_types(dtype, value.dtype)
    return dtype


def _accumulator(dtype: torch.dtype) -> torch.dtype:
    if dtype == torch.float16 or dtype == torch.bfloat16:
        return torch.float32
    return torch.int64 if dtype == torch.bool else dtype


def _product(
    left: SparseStorage, right: SparseStorage, values: tuple[Tensor, Tensor] | None
) -> SparseStorage:
    left_rowptr, right_rowptr = left._pointers, right._pointers
    sizes = left._sparse_sizes[0], right._sparse_sizes[1]
    # The kernel clears a dense row for each thread, which a nearly empty matrix would not repay.
    is_narrow = sizes[1] <= 1 << 16 or sizes[1] <= 16 * (left._col.numel() + right._col.numel())
    has_kernel = left._col.is_cpu and is_narrow
    if values is not None:
        has_kernel = has_kernel and values[0].is_floating_point()
    if left_rowptr is None or right_rowptr is None or not has_kernel:
        return _sum_of_terms(left, right, values)
    index_dtype = torch.promote_types(left._col.dtype, right._col.dtype)
    indices = [t.to(index_dtype) for t in [left_rowptr, left._col, right_rowptr, right._col]]
    rowptr, col = product_pattern(indices[0], indices[1], indices[2], indices[3], sizes[1])
    if values is None:
        return from_csr(rowptr, col, None, sizes)
    indices += [rowptr, col]
    return from_csr(rowptr, col, product_values(indices, sizes[1], values[0], values[1]), sizes)


def _sum_of_terms(
    left: SparseStorage, right: SparseStorage, values: tuple[Tensor, Tensor] | None
) -> SparseStorage:
    """Lists every left[i, k] * right[k, j] and coalesces, on any device and for any dtype."""
    inner = calls.checked_index(left._col, left._sparse_sizes[1])
    right_row = right.row().long()
    first = torch.searchsorted(right_row, inner)
    # Rows that were edited out of order could make a count negative.
    counts = (torch.searchsorted(right_row, inner, right=True) - first).clamp(min=0)
    pointers = torch.cat([counts.new_zeros(1), counts.cumsum(0)])
    num_terms = int(pointers[-1])
    in_left = calls.ptr2ind(pointers, num_terms)
    in_right = calls.take(first - pointers[:-1], in_left)
    in_right = in_right + torch.arange(num_terms, device=inner.device)
    terms: Tensor | None = None
    if values is not None:
        terms = calls.take(values[0], in_left) * calls.take(values[1], in_right)
    row, col = calls.take(left.row(), in_left), calls.take(right._col, in_right)
    sizes = left._sparse_sizes[0], right._sparse_sizes[1]
    return from_coo(row, col, terms, sizes, False).coalesce("sum")
