"""Sparse times sparse."""

from __future__ import annotations

import torch
from torch import Tensor

from .._ops.gather import take
from .._ops.indices import checked_index, ptr2ind
from .._ops.spgemm import spgemm_numeric, spgemm_symbolic
from .._runtime.arguments import size_from
from .build import from_coo, from_csr
from .duplicates import coalesce
from .matrix import Matrix
from .values import cast, values_or_ones


def spspmm(left: Matrix, right: Matrix, reduce: str) -> Matrix:
    """The product is coalesced and keeps sums that cancel. It has values if either factor has."""
    if reduce != "sum" and reduce != "add":
        raise ValueError(f"reduce is '{reduce}', but two sparse matrices allow only 'sum' or 'add'")
    if left.plan.sizes[1] != right.plan.sizes[0]:
        raise ValueError(
            f"cannot multiply sparse matrices of sizes {list(left.plan.sizes)} and "
            f"{list(right.plan.sizes)}"
        )
    if left.plan.col.device != right.plan.col.device:
        raise ValueError(
            f"the left matrix is on {left.plan.col.device}, "
            f"but the right one is on {right.plan.col.device}"
        )
    dtype = _common_dtype(left.value, right.value)
    if dtype is None:
        return _product(left, right, None)
    wide = _accumulator(dtype)
    values = values_or_ones(left, wide).to(wide), values_or_ones(right, wide).to(wide)
    return cast(_product(left, right, values), dtype, False)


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


def _product(left: Matrix, right: Matrix, values: tuple[Tensor, Tensor] | None) -> Matrix:
    left_rowptr, right_rowptr = left.plan.known_rowptr, right.plan.known_rowptr
    sizes = left.plan.sizes[0], right.plan.sizes[1]
    # The kernel clears a dense row for each thread, which a nearly empty matrix would not repay.
    is_narrow = sizes[1] <= 1 << 16 or sizes[1] <= 16 * (left.plan.nnz() + right.plan.nnz())
    has_kernel = left.plan.col.is_cpu and is_narrow
    if values is not None:
        has_kernel = has_kernel and values[0].is_floating_point()
    if left_rowptr is None or right_rowptr is None or not has_kernel:
        return _sum_of_terms(left, right, values)
    index_dtype = torch.promote_types(left.plan.col.dtype, right.plan.col.dtype)
    a_rowptr, a_col = left_rowptr.to(index_dtype), left.plan.col.to(index_dtype)
    b_rowptr, b_col = right_rowptr.to(index_dtype), right.plan.col.to(index_dtype)
    rowptr, col = spgemm_symbolic(a_rowptr, a_col, b_rowptr, b_col, sizes[1])
    if values is None:
        return from_csr(rowptr, col, None, sizes)
    wanted = 2  # the product, after the left and the right matrix
    value = spgemm_numeric(
        a_rowptr, a_col, b_rowptr, b_col, rowptr, col, sizes[1], wanted, values[0], values[1]
    )
    return from_csr(rowptr, col, value, sizes)


def _sum_of_terms(left: Matrix, right: Matrix, values: tuple[Tensor, Tensor] | None) -> Matrix:
    """Lists every left[i, k] * right[k, j] and coalesces, on any device and for any dtype."""
    inner = checked_index(left.plan.col, left.plan.sizes[1])
    right_row = right.plan.row().long()
    first = torch.searchsorted(right_row, inner)
    # Rows that were edited out of order could make a count negative.
    counts = (torch.searchsorted(right_row, inner, right=True) - first).clamp(min=0)
    pointers = torch.cat([counts.new_zeros(1), counts.cumsum(0)])
    num_terms = size_from(pointers[-1])
    in_left = ptr2ind(pointers, num_terms)
    in_right = take(first - pointers[:-1], in_left)
    in_right = in_right + torch.arange(num_terms, device=inner.device)
    terms: Tensor | None = None
    if values is not None:
        terms = take(values[0], in_left) * take(values[1], in_right)
    row, col = take(left.plan.row(), in_left), take(right.plan.col, in_right)
    sizes = left.plan.sizes[0], right.plan.sizes[1]
    return coalesce(from_coo(row, col, terms, sizes, False), "sum")
