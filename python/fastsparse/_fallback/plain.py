"""Products and reductions in plain PyTorch, with the results of the native kernels."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._errors import IndexRangeError
from .._ops.shapes import along, resized, widened, with_zero_row
from .._ops.spmm import node_axis

_Extremum = tuple[Tensor, Tensor]


def _checked(index: Tensor, bound: int, name: str) -> Tensor:
    """Such devices either trap on a bad index or do not notice it."""
    for extreme in (int(index.min()), int(index.max())) if index.numel() > 0 else ():
        if not 0 <= extreme < bound:
            raise IndexRangeError(f"fastsparse: {name} holds {extreme}, outside [0, {bound})")
    return index.long()


def _group_numbers(length: int, size: int, index: Tensor | None, ptr: Tensor | None) -> Tensor:
    """The group of each position, or `size` for one that the pointers leave out."""
    if index is not None:
        if index.numel() != length:
            raise ValueError(f"fastsparse: index has {index.numel()} elements, not {length}")
        return _checked(index, size, "index")
    if ptr is None or ptr.numel() != size + 1:
        raise ValueError(f"fastsparse: {size} groups need an index or {size + 1} pointers")
    ptr = _checked(ptr, length + 1, "indptr")
    if bool((ptr.diff() < 0).any()):
        raise ValueError("fastsparse: indptr must not decrease")
    passed = ptr.new_zeros(length + 1).index_add(0, ptr, torch.ones_like(ptr)).cumsum(0)[:length]
    return (passed - 1).masked_fill(passed == 0, size)


def _sum(src: Tensor, dim: int, size: int, groups: Tensor) -> Tensor:
    """In a wide dtype."""
    wide = widened(src) if src.is_floating_point() else src.long()
    sums = wide.new_zeros(resized(src.shape, dim, size + 1)).index_add(dim, groups, wide)
    return sums.narrow(dim, 0, size).contiguous()


def _mean(src: Tensor, dim: int, size: int, groups: Tensor, floor: bool = False) -> Tensor:
    counts = along(_sum(torch.ones_like(groups), 0, size, groups).clamp(min=1), dim, src.dim())
    rounding = None if src.is_floating_point() else "floor" if floor else "trunc"
    return _sum(src, dim, size, groups).div(counts, rounding_mode=rounding)


def _extremum(src: Tensor, dim: int, size: int, groups: Tensor, how: str) -> _Extremum:
    length, shape = src.size(dim), resized(src.shape, dim, size + 1)
    slots = along(groups, dim, src.dim()).expand(src.shape)
    numbers = src
    if src.is_floating_point():
        numbers = src.masked_fill(src.isnan(), -torch.inf if how == "amax" else torch.inf)
    best = src.new_zeros(shape).scatter_reduce(dim, slots, numbers, how, include_self=False)
    # Winners rank first and NaN second, so that it is chosen only in a group of nothing else.
    rank = (src != best.index_select(dim, groups)) * (2 - (src != src).long())
    position = along(torch.arange(length, device=src.device), dim, src.dim())
    empty = 3 * (length + 1) + length
    first = slots.new_full(shape, empty).scatter_reduce(
        dim, slots, rank * (length + 1) + position, "amin"
    )
    arg = first.narrow(dim, 0, size) % (length + 1)
    return with_zero_row(src, dim).gather(dim, arg), arg


def _reduce(
    how: str, src: Tensor, dim: int, size: int, groups: Tensor, dtype: torch.dtype, floor: bool
) -> Tensor | _Extremum:
    if how == "sum":
        return _sum(src, dim, size, groups).to(dtype)
    if how == "mean":
        return _mean(src, dim, size, groups, floor).to(dtype)
    result, arg = _extremum(src, dim, size, groups, f"a{how}")
    return result.to(dtype), arg


def _scatter(
    how: str,
    src: Tensor,
    dim: int,
    size: int,
    index: Tensor | None = None,
    ptr: Tensor | None = None,
    order: Tensor | None = None,
    floor: bool = False,
) -> Tensor | _Extremum:
    groups = _group_numbers(src.size(dim), size, index, ptr)
    return _reduce(how, src, dim, size, groups, src.dtype, floor)


def _gather(
    src: Tensor,
    dim: int,
    size: int,
    index: Tensor | None = None,
    ptr: Tensor | None = None,
    order: Tensor | None = None,
) -> Tensor:
    groups = _group_numbers(size, src.size(dim), index, ptr)
    return (with_zero_row(src, dim) if index is None else src).index_select(dim, groups)


def _at_columns(x: Tensor, axis: int, col: Tensor) -> Tensor:
    picked = x.index_select(axis, _checked(col, x.size(axis), "col"))
    return widened(picked) if x.is_floating_point() else picked


def _spmm(
    how: str,
    rowptr: Tensor,
    col: Tensor,
    value: Tensor | None,
    x: Tensor,
    cache: Tensor | None = None,
) -> Tensor | _Extremum:
    axis = node_axis(x.dim(), value is not None and value.dim() == 2)
    terms, num_rows = _at_columns(x, axis, col), rowptr.numel() - 1
    if value is not None:
        terms = terms * (value if x.dim() == 1 else value.unsqueeze(-1))
    rows = _group_numbers(col.numel(), num_rows, None, rowptr)
    return _reduce(how, terms, axis, num_rows, rows, x.dtype, floor=False)


def _spmm_reordered(
    colptr: Tensor, row: Tensor, order: Tensor | None, value: Tensor | None, x: Tensor
) -> Tensor | _Extremum:
    if value is not None and order is not None:
        value = _gather(value, 0, order.numel(), order)
    return _spmm("sum", colptr, row, value, x)


def _sddmm(
    rowptr: Tensor,
    col: Tensor,
    a: Tensor,
    b: Tensor,
    heads: bool = False,
    cache: Tensor | None = None,
) -> Tensor:
    axis = node_axis(a.dim(), heads)
    products = _gather(a, axis, col.numel(), None, rowptr) * _at_columns(b, axis, col)
    summed = [2] if heads else [other for other in range(a.dim()) if other != axis]
    return (products.sum(summed) if summed else products).to(a.dtype)


_REDUCTIONS = ("sum", "mean", "min", "max")

KERNELS: dict[str, Callable[..., Any]] = {
    **{f"scatter_{how}": functools.partial(_scatter, how) for how in _REDUCTIONS},
    **{f"spmm_{how}": functools.partial(_spmm, how) for how in _REDUCTIONS},
    "_spmm_reordered": _spmm_reordered,
    "gather": _gather,
    "sddmm": _sddmm,
}
