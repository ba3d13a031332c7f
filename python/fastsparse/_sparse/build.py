"""Matrices from indices: checks, sorting and pointers."""

from __future__ import annotations

import torch
from torch import Tensor

from .._ops.gather import take
from .._ops.indices import ind2ptr, inspect_pattern
from .._ops.sort import sort_entries
from .._plan.plan import Plan, new_plan
from .._runtime.arguments import axis_size, entry_values, index_vector, require_pair, sized_index
from .._runtime.modes import can_keep, can_read, private_copy
from .matrix import Matrix


def assemble(
    row: Tensor | None,
    rowptr: Tensor | None,
    col: Tensor | None,
    value: Tensor | None,
    sizes: tuple[int | None, int | None] | None,
) -> Matrix:
    """Checks shapes and dtypes, and infers the sizes that are missing."""
    rows = row if rowptr is None else rowptr
    if rows is None or col is None:
        raise ValueError("a sparse matrix needs col, and row or rowptr")
    col = index_vector(col, "col", col)
    rows = index_vector(rows, "row" if rowptr is None else "rowptr", col)
    if rows.dtype != col.dtype:
        col = col.long()
    if sizes is not None:
        require_pair(sizes, "sparse_sizes")
    given_rows = None if sizes is None else sizes[0]
    if given_rows is None and rowptr is not None:
        given_rows = rows.size(0) - 1 if rows.size(0) > 0 else 0
    num_rows = axis_size(given_rows, rows)
    num_cols = axis_size(None if sizes is None else sizes[1], col)
    row = sized_index(row, "row", col.numel(), col)
    rowptr = sized_index(rowptr, "rowptr", num_rows + 1, col)
    plan = new_plan(row, rowptr, col, (num_rows, num_cols))
    return Matrix(plan, entry_values(value, col))


def _finish(matrix: Matrix, is_sorted: bool, trust_data: bool, copies: bool) -> Matrix:
    """Checks the indices and sorts them, as far as the two flags leave that to do."""
    plan = matrix.plan
    if not (is_sorted and trust_data) and _needs_sort(plan, is_sorted, trust_data):
        return _sorted(matrix)
    if copies:
        # Rows beside pointers may have been trusted to agree, and only one of the two can answer.
        rowptr = plan.known_rowptr
        row = _copy(plan.known_row) if rowptr is None else None
        plan = new_plan(row, _copy(rowptr), private_copy(plan.col), plan.sizes)
    plan.add_pointers()
    return Matrix(plan, matrix.value)


def _copy(index: Tensor | None) -> Tensor | None:
    return None if index is None else private_copy(index)


def _needs_sort(plan: Plan, is_sorted: bool, trust_data: bool) -> bool:
    """Also checks the indices, if they can be read."""
    if not can_read(plan.col):
        return not is_sorted
    num_rows, num_cols = plan.sizes
    row, rowptr = plan.known_row, plan.known_rowptr
    rows_sorted, columns_sorted = inspect_pattern(
        row, rowptr if row is None else None, plan.col, num_rows, num_cols
    )
    if not rows_sorted:
        return True
    if (
        row is not None
        and rowptr is not None
        and not (trust_data or torch.equal(ind2ptr(row, num_rows), rowptr))
    ):
        raise ValueError("row and rowptr describe different matrices")
    return not (is_sorted or columns_sorted)


def _sorted(matrix: Matrix) -> Matrix:
    old, value = matrix.plan, matrix.value
    row, col, order = sort_entries(old.row(), old.col, old.sizes[0], old.sizes[1])
    plan = new_plan(row, None, col, old.sizes)
    plan.add_pointers()
    plan.shows_rowptr = old.shows_rowptr
    return Matrix(plan, None if value is None else take(value, order))


def from_parts(
    row: Tensor | None,
    rowptr: Tensor | None,
    col: Tensor | None,
    value: Tensor | None,
    sizes: tuple[int | None, int | None] | None,
    is_sorted: bool,
    trust_data: bool,
) -> Matrix:
    """For indices that a caller may still write. The matrix has sorted or copied them."""
    return _finish(assemble(row, rowptr, col, value, sizes), is_sorted, trust_data, True)


def from_csr(rowptr: Tensor, col: Tensor, value: Tensor | None, sizes: tuple[int, int]) -> Matrix:
    """For valid indices in order, which no caller can write."""
    return assemble(None, rowptr, col, value, sizes)


def from_coo(
    row: Tensor, col: Tensor, value: Tensor | None, sizes: tuple[int, int], is_sorted: bool
) -> Matrix:
    """For indices that are valid, and which no caller can write."""
    return _finish(assemble(row, None, col, value, sizes), is_sorted, True, False)


def in_full_order(matrix: Matrix) -> Matrix:
    """`is_sorted` or an edit may have let unsorted columns in, which would hide duplicates."""
    return _sorted(matrix) if _needs_sort(matrix.plan, False, True) else matrix


def inherit_caches(out: Matrix, sources: list[Matrix], keys: list[str]) -> Matrix:
    """Fills each of the named caches that every source has, as torch_sparse's results do."""
    if not torch.jit.is_scripting() and can_keep(out.plan.col):
        for key in keys:
            if all([source.plan.has(key) for source in sources]):  # noqa: C419 - for TorchScript
                out.plan.array(key)
    return out
