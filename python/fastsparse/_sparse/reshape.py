"""The same cells, counted row by row, under other sizes."""

from __future__ import annotations

from torch import Tensor

from .arguments import narrowed_like


def inferred_sizes(old: tuple[int, int], num_rows: int, num_cols: int) -> tuple[int, int]:
    """One of the new sizes may be -1."""
    cells = old[0] * old[1]
    if float(old[0]) * float(old[1]) >= 2.0**63:
        raise ValueError(f"a matrix of size {list(old)} has too many cells to be reshaped")
    rows = cells // num_cols if num_rows == -1 and num_cols > 0 else num_rows
    cols = cells // num_rows if num_cols == -1 and num_rows > 0 else num_cols
    if rows < 0 or cols < 0 or rows * cols != cells:
        raise ValueError(f"a matrix of size {list(old)} cannot become [{num_rows}, {num_cols}]")
    return rows, cols


def reshaped_indices(
    row: Tensor, col: Tensor, old_width: int, new: tuple[int, int]
) -> tuple[Tensor, Tensor]:
    cell, width = row.long() * old_width + col, max(new[1], 1)
    new_row = cell.div(width, rounding_mode="floor")
    return narrowed_like(col, new_row, new[0]), narrowed_like(col, cell % width, width)
