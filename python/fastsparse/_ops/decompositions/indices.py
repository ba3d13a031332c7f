"""Conversions and stable sorts of indices."""

import torch
from torch import Tensor

from ..shapes import along


def unwrapped(index: Tensor, bound: int) -> Tensor:
    """In int64, with negative indices put out of range, as ONNX would count them from the end."""
    return index.long().where(index >= 0, index.long() + (1 << 62) + bound)


def counts_of(index: Tensor, size: int) -> Tensor:
    index = unwrapped(index, size)
    return index.new_zeros([size]).scatter_add(0, index, torch.ones_like(index))


def ind2ptr(index: Tensor, size: int) -> Tensor:
    counts = counts_of(index, size)
    return torch.cat([counts.new_zeros(1), counts]).cumsum(0).to(index.dtype)


def ptr2ind(ptr: Tensor, length: int) -> Tensor:
    """-1 before the first pointer, and the number of runs from the last one on."""
    return (counts_of(ptr, length + 1).cumsum(0)[:-1] - 1).to(ptr.dtype)


def index_sort(index: Tensor, bound: int) -> tuple[Tensor, Tensor]:
    # No two keys are equal, so any sort is stable.
    keys = index.long() * index.size(0) + torch.arange(index.size(0), device=index.device)
    order = keys.sort()[1]
    return index.index_select(0, order), order


def group_index(index: Tensor, size: int) -> tuple[Tensor, Tensor]:
    return ind2ptr(index, size), index_sort(index, size)[1].to(index.dtype)


def sort_entries(
    row: Tensor, col: Tensor, num_rows: int, num_cols: int
) -> tuple[Tensor, Tensor, Tensor]:
    by_col = index_sort(col, num_cols)[1]
    sorted_row, then_by_row = index_sort(row.index_select(0, by_col), num_rows)
    order = by_col.index_select(0, then_by_row)
    return sorted_row, col.index_select(0, order), order.to(col.dtype)


def transposed_pattern(
    rowptr: Tensor, col: Tensor, num_cols: int, cache: Tensor | None
) -> tuple[Tensor, Tensor, Tensor]:
    colptr, order = group_index(col, num_cols)
    return colptr, ptr2ind(rowptr, col.size(0)).index_select(0, order), order


def flatten_index(index: Tensor, dim: int, bound: int) -> Tensor:
    offsets = torch.zeros_like(index, dtype=torch.int64)
    for axis in range(index.dim()):
        if axis == dim:
            offsets = offsets * bound + index
        else:
            positions = torch.arange(index.size(axis), device=index.device)
            offsets = offsets * index.size(axis) + along(positions, axis, index.dim())
    # Past its bound, an index would be taken for one of the next batch.
    return offsets.masked_fill((index < 0) | (index >= bound), 1 << 62)
