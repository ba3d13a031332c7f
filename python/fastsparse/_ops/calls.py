"""The operators as typed, scriptable functions. Their contracts stand in docs/operators.md."""

from __future__ import annotations

import torch
from torch import Tensor

from .._errors import with_typed_errors


@with_typed_errors
def spmm_sum(
    rowptr: Tensor, col: Tensor, value: Tensor | None, x: Tensor, cache: Tensor | None
) -> Tensor:
    return torch.ops.fastsparse.spmm_sum(rowptr, col, value, x, cache)


@with_typed_errors
def spmm_mean(
    rowptr: Tensor, col: Tensor, value: Tensor | None, x: Tensor, cache: Tensor | None
) -> Tensor:
    return torch.ops.fastsparse.spmm_mean(rowptr, col, value, x, cache)


@with_typed_errors
def spmm_extremum(
    rowptr: Tensor, col: Tensor, value: Tensor | None, x: Tensor, largest: bool
) -> tuple[Tensor, Tensor]:
    if largest:
        return torch.ops.fastsparse.spmm_max(rowptr, col, value, x)
    return torch.ops.fastsparse.spmm_min(rowptr, col, value, x)


@with_typed_errors
def spmm_transposed(
    rowptr: Tensor,
    col: Tensor,
    value: Tensor | None,
    x: Tensor,
    num_cols: int,
    cache: Tensor | None,
) -> Tensor:
    return torch.ops.fastsparse.spmm_transposed(rowptr, col, value, x, num_cols, cache)


@with_typed_errors
def sddmm(
    rowptr: Tensor, col: Tensor, a: Tensor, b: Tensor, heads: bool, cache: Tensor | None
) -> Tensor:
    return torch.ops.fastsparse.sddmm(rowptr, col, a, b, heads, cache)


@with_typed_errors
def attention(
    rowptr: Tensor,
    col: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    additive: bool,
    factor: float,
    dropout: float,
    seed: Tensor | None,
    cache: Tensor | None,
) -> Tensor:
    return torch.ops.fastsparse.attention(
        rowptr, col, q, k, v, additive, factor, dropout, seed, cache
    )[0]


@with_typed_errors
def reduce_groups(
    reduce: str,
    src: Tensor,
    dim: int,
    size: int,
    index: Tensor | None,
    ptr: Tensor | None,
    order: Tensor | None,
) -> Tensor:
    """Every operator over groups that has one result."""
    if reduce == "sum":
        return torch.ops.fastsparse.scatter_sum(src, dim, size, index, ptr, order)
    if reduce == "mean" or reduce == "floor_mean":
        floor = reduce == "floor_mean"
        return torch.ops.fastsparse.scatter_mean(src, dim, size, index, ptr, order, floor)
    if reduce == "softmax" or reduce == "log_softmax":
        log = reduce == "log_softmax"
        return torch.ops.fastsparse.scatter_softmax(src, dim, size, index, ptr, order, log)
    if reduce == "mul":
        return torch.ops.fastsparse.scatter_mul(src, dim, size, index, ptr, order)
    if reduce == "logsumexp":
        return torch.ops.fastsparse.scatter_logsumexp(src, dim, size, index, ptr, order)
    if reduce == "std" or reduce == "biased_std":
        unbiased = reduce == "std"
        return torch.ops.fastsparse.scatter_std(src, dim, size, index, ptr, order, unbiased)
    raise ValueError(f"there is no reduction named '{reduce}'")


@with_typed_errors
def extremum_of_groups(
    largest: bool,
    src: Tensor,
    dim: int,
    size: int,
    index: Tensor | None,
    ptr: Tensor | None,
    order: Tensor | None,
) -> tuple[Tensor, Tensor]:
    if largest:
        return torch.ops.fastsparse.scatter_max(src, dim, size, index, ptr, order)
    return torch.ops.fastsparse.scatter_min(src, dim, size, index, ptr, order)


@with_typed_errors
def gather(
    src: Tensor, dim: int, size: int, index: Tensor | None, ptr: Tensor | None, order: Tensor | None
) -> Tensor:
    return torch.ops.fastsparse.gather(src, dim, size, index, ptr, order)


def take(src: Tensor, index: Tensor) -> Tensor:
    """`src[index]` for a 1-D index, checked, and with a repeatable gradient."""
    return gather(src, 0, index.numel(), index, None, None)


@with_typed_errors
def flatten_index(index: Tensor, dim: int, bound: int) -> Tensor:
    """Offsets into a contiguous tensor shaped like `index`, but of size `bound` along `dim`."""
    return torch.ops.fastsparse._flatten_index(index, dim, bound)


def checked_index(index: Tensor, bound: int) -> Tensor:
    """An int64 copy of a caller's index that is safe to give to torch's own indexing."""
    return flatten_index(index.reshape(-1), 0, bound).view(index.shape)


@with_typed_errors
def ind2ptr(index: Tensor, size: int) -> Tensor:
    return torch.ops.fastsparse.ind2ptr(index, size)


@with_typed_errors
def ptr2ind(ptr: Tensor, length: int) -> Tensor:
    return torch.ops.fastsparse.ptr2ind(ptr, length)


@with_typed_errors
def index_sort(index: Tensor, bound: int) -> tuple[Tensor, Tensor]:
    return torch.ops.fastsparse.index_sort(index, bound)


@with_typed_errors
def group_index(index: Tensor, size: int) -> tuple[Tensor, Tensor]:
    return torch.ops.fastsparse.group_index(index, size)


@with_typed_errors
def sort_entries(
    row: Tensor, col: Tensor, num_rows: int, num_cols: int
) -> tuple[Tensor, Tensor, Tensor]:
    return torch.ops.fastsparse.sort_entries(row, col, num_rows, num_cols)


@with_typed_errors
def inspect_pattern(
    row: Tensor | None, rowptr: Tensor | None, col: Tensor, num_rows: int, num_cols: int
) -> tuple[bool, bool]:
    """Raises for a bad index. Returns whether rows are in order, and columns within each."""
    findings = torch.ops.fastsparse._inspect_pattern(row, rowptr, col, num_rows, num_cols)
    return findings & 2 == 0, findings & 1 == 0


def new_cache(rows: Tensor, col: Tensor) -> Tensor:
    return torch.ops.fastsparse._new_cache(rows, col)


@with_typed_errors
def transposed_pattern(
    rowptr: Tensor, col: Tensor, num_cols: int, cache: Tensor | None
) -> tuple[Tensor, Tensor, Tensor]:
    return torch.ops.fastsparse._transposed_pattern(rowptr, col, num_cols, cache)


@with_typed_errors
def remove_diag(
    rowptr: Tensor, col: Tensor, value: Tensor | None, num_cols: int, offset: int
) -> tuple[Tensor, Tensor, Tensor]:
    kept, rowptr, col = torch.ops.fastsparse.remove_diag(rowptr, col, value, num_cols, offset)
    return rowptr, col, kept


@with_typed_errors
def set_diag(
    rowptr: Tensor,
    col: Tensor,
    value: Tensor | None,
    num_cols: int,
    offset: int,
    diagonal: Tensor | None,
) -> tuple[Tensor, Tensor, Tensor]:
    new, rowptr, col = torch.ops.fastsparse.set_diag(rowptr, col, value, num_cols, offset, diagonal)
    return rowptr, col, new


@with_typed_errors
def get_diag(rowptr: Tensor, col: Tensor, value: Tensor, num_cols: int, offset: int) -> Tensor:
    return torch.ops.fastsparse.get_diag(rowptr, col, value, num_cols, offset)
