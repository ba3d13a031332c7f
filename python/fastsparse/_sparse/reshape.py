"""The same entries, or the same elements counted row by row, under other sizes."""

from __future__ import annotations

from .._runtime.arguments import integer, narrowed_like
from .build import from_coo, from_parts, in_full_order
from .matrix import Matrix


def resize(matrix: Matrix, sizes: tuple[int, int]) -> Matrix:
    row, col = matrix.plan.row(), matrix.plan.col
    return from_parts(row, None, col, matrix.value, sizes, True, False)


def _inferred_sizes(old: tuple[int, int], num_rows: int, num_cols: int) -> tuple[int, int]:
    elements = old[0] * old[1]
    if float(old[0]) * float(old[1]) >= 2.0**63:
        raise ValueError(f"a matrix of size {list(old)} has too many elements to be reshaped")
    rows = elements // num_cols if num_rows == -1 and num_cols > 0 else num_rows
    cols = elements // num_rows if num_cols == -1 and num_rows > 0 else num_cols
    if rows < 0 or cols < 0 or rows * cols != elements:
        raise ValueError(f"a matrix of size {list(old)} cannot become [{num_rows}, {num_cols}]")
    return rows, cols


def reshape(matrix: Matrix, num_rows: int, num_cols: int) -> Matrix:
    """One of the new sizes may be -1."""
    old = matrix.plan.sizes
    sizes = _inferred_sizes(old, integer(num_rows, "num_rows"), integer(num_cols, "num_cols"))
    ordered = in_full_order(matrix)
    col = ordered.plan.col
    position, width = ordered.plan.row().long() * old[1] + col, max(sizes[1], 1)
    row = narrowed_like(col, position.div(width, rounding_mode="floor"), sizes[0])
    return from_coo(row, narrowed_like(col, position % width, width), ordered.value, sizes, True)
