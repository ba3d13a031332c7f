"""Sparse times dense, through one row of terms for each entry."""

from typing import Any

from torch import Tensor

from ..shapes import node_axis, widened
from .groups import gather, scatter
from .indices import ptr2ind


def _at_columns(x: Tensor, axis: int, col: Tensor) -> Tensor:
    picked = gather(x, axis, col.size(0), col)
    return widened(picked) if x.is_floating_point() else picked


def _product(
    reduction: str, row: Tensor, col: Tensor, value: Tensor | None, x: Tensor, num_rows: int
) -> Any:
    axis = node_axis(x.dim(), value is not None and value.dim() == 2)
    terms = _at_columns(x, axis, col)
    if value is not None:
        terms = terms * (value if x.dim() == 1 else value.unsqueeze(-1))
    result = scatter(reduction, terms, axis, num_rows, row)
    return (result[0].to(x.dtype), result[1]) if isinstance(result, tuple) else result.to(x.dtype)


def spmm(
    reduction: str,
    rowptr: Tensor,
    col: Tensor,
    value: Tensor | None,
    x: Tensor,
    cache: Tensor | None = None,
) -> Any:
    return _product(reduction, ptr2ind(rowptr, col.size(0)), col, value, x, rowptr.size(0) - 1)


def spmm_transposed(
    rowptr: Tensor,
    col: Tensor,
    value: Tensor | None,
    x: Tensor,
    num_cols: int,
    cache: Tensor | None,
) -> Tensor:
    return _product("sum", col, ptr2ind(rowptr, col.size(0)), value, x, num_cols)


def spmm_unsorted(row: Tensor, col: Tensor, value: Tensor, x: Tensor, num_rows: int) -> Tensor:
    return _product("sum", row, col, value, x, num_rows)


def spmm_linear(
    rowptr: Tensor,
    col: Tensor,
    value: Tensor | None,
    x: Tensor,
    mean: bool = False,
    order: Tensor | None = None,
) -> Tensor:
    if value is not None and order is not None:
        value = gather(value, 0, order.size(0), order)
    return spmm("mean" if mean else "sum", rowptr, col, value, x)


def sddmm(
    rowptr: Tensor,
    col: Tensor,
    a: Tensor,
    b: Tensor,
    heads: bool = False,
    cache: Tensor | None = None,
) -> Tensor:
    axis = node_axis(a.dim(), heads)
    products = gather(a, axis, col.size(0), None, rowptr) * _at_columns(b, axis, col)
    summed = [2] if heads else [other for other in range(a.dim()) if other != axis]
    return (products.sum(summed) if summed else products).to(a.dtype)
