"""The functions that were plain PyTorch in the originals, as the alias packages export them.

A scripted or traced model that calls them loads with torch alone, so there they are plain PyTorch
again. In every other mode, and for ONNX, they are fastsparse's own.
"""

from __future__ import annotations

import torch
from torch import Tensor
from torch.jit import is_scripting, is_tracing

from .._api import coo
from .._runtime.arguments import index_pair, integer, size_covering
from .._scatter import composite
from .._scatter import scatter as native
from .._scatter.broadcasting import aligned, axis_of
from .._scatter.grouping import resized
from .._scatter.quick_sum import quick_sum
from .._scatter.reductions import check_out, size_for
from .._scatter.sorted_index import SortedIndex, checked_in_torch


def _slots(
    src: Tensor, index: Tensor | SortedIndex, dim: int, out: Tensor | None, dim_size: int | None
) -> tuple[Tensor, list[int]]:
    """The index, aligned with `src`, and the shape of the result."""
    size = size_for(src, dim, out, dim_size)
    if isinstance(index, Tensor):
        numbers = index
    else:
        numbers, size = index._index, index.dim_size if size is None else size
    size = size_covering(numbers) if size is None else size
    slots = aligned(checked_in_torch(numbers, size), list(src.shape), dim, "index")
    return slots, resized(list(src.shape), dim, size)


def _wide(src: Tensor) -> Tensor:
    is_half = src.dtype == torch.float16 or src.dtype == torch.bfloat16
    return src.float() if is_half else src


def _sum(src: Tensor, slots: Tensor, dim: int, shape: list[int], out: Tensor | None) -> Tensor:
    wide = _wide(src)
    total = wide.new_zeros(shape).scatter_add_(dim, slots.expand_as(src), wide)
    return total if out is None else total + out


def _counts(src: Tensor, slots: Tensor, dim: int, size: int) -> Tensor:
    slots = slots.expand(resized(list(slots.shape), dim, src.size(dim)))
    counts = slots.new_zeros(resized(list(slots.shape), dim, size))
    return counts.scatter_add_(dim, slots, torch.ones_like(slots))


def _result(wide: Tensor, src: Tensor, out: Tensor | None) -> Tensor:
    result = wide.type_as(src)
    if out is None:
        return result
    check_out(out, result)
    return out.copy_(result)


def scatter_sum(
    src: Tensor,
    index: Tensor | SortedIndex,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """`fastsparse.scatter_sum`: (..., E, ...) to (..., G, ...)."""
    if not is_scripting():
        total = quick_sum(src, index, dim, dim_size) if out is None else None
        if total is not None:
            return total
        if not is_tracing() or torch.onnx.is_in_onnx_export():
            return native.scatter_sum(src, index, dim, out, dim_size)
    dim = axis_of(src, dim)
    slots, shape = _slots(src, index, dim, out, dim_size)
    return _result(_sum(src, slots, dim, shape, out), src, out)


scatter_add = scatter_sum


def scatter_mean(
    src: Tensor,
    index: Tensor | SortedIndex,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """`fastsparse.scatter_mean`: (..., E, ...) to (..., G, ...)."""
    if not is_scripting():
        if not is_tracing() or torch.onnx.is_in_onnx_export():
            return native.scatter_mean(src, index, dim, out, dim_size)
    dim = axis_of(src, dim)
    slots, shape = _slots(src, index, dim, out, dim_size)
    counts = _counts(src, slots, dim, shape[dim]).clamp(min=1)
    if src.is_floating_point() or src.is_complex():
        return _result(_sum(src, slots, dim, shape, out) / counts, src, out)
    total = _sum(src.long(), slots, dim, shape, out)
    return _result(total.div(counts, rounding_mode="floor"), src, out)


def scatter_std(
    src: Tensor,
    index: Tensor | SortedIndex,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    unbiased: bool = True,
) -> Tensor:
    """`fastsparse.scatter_std`: (..., E, ...) to (..., G, ...)."""
    if not is_scripting():
        if not is_tracing() or torch.onnx.is_in_onnx_export():
            return composite.scatter_std(src, index, dim, out, dim_size, unbiased)
    dim, src = axis_of(src, dim), composite.with_fractions(src)
    slots, shape = _slots(src, index, dim, out, dim_size)
    counts = _counts(src, slots, dim, shape[dim])
    means = _sum(src, slots, dim, shape, None) / counts.clamp(min=1)
    deviations = _wide(src) - means.gather(dim, slots.expand_as(src))
    squares = _sum(deviations * deviations, slots, dim, shape, out)
    return _result(composite.deviation(squares, counts, unbiased, out), src, out)


def scatter(
    src: Tensor,
    index: Tensor | SortedIndex,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    """`fastsparse.scatter`. Scripted, it holds every reduction, and so needs the operators."""
    if not is_scripting():
        if is_tracing() and reduce in ["sum", "add", "mean"]:
            function = scatter_mean if reduce == "mean" else scatter_sum
            return function(src, index, dim, out, dim_size)
    return native.scatter(src, index, dim, out, dim_size, reduce)


def spmm(index: Tensor, value: Tensor | None, m: int, n: int, matrix: Tensor) -> Tensor:
    """`fastsparse.spmm`: `index` (2, E) and `value` (..., E) times `matrix` (..., n, F)."""
    if not is_scripting():
        if not is_tracing() or torch.onnx.is_in_onnx_export():
            return coo.spmm(index, value, m, n, matrix)
    row, col = index_pair(index, "index")
    has_heads = value is not None and coo.has_heads(value, col.numel(), n, matrix)
    dim = 0 if has_heads or matrix.dim() == 1 else -2
    if matrix.size(dim) != n:
        raise ValueError(f"matrix has shape {list(matrix.shape)}, but n is {n}")
    terms = matrix.index_select(dim, checked_in_torch(col, n))
    if value is not None:
        terms = terms * (value if matrix.dim() == 1 else value.unsqueeze(-1))
    return scatter_sum(terms, row, dim, None, integer(m, "m"))


def to_torch_sparse(index: Tensor, value: Tensor, m: int, n: int) -> Tensor:
    """`fastsparse.to_torch_sparse`: `index` (2, E) and `value` (E, ...) as (m, n, ...)."""
    if not is_scripting():
        if not is_tracing() or torch.onnx.is_in_onnx_export():
            return coo.to_torch_sparse(index, value, m, n)
    row, col = index_pair(index, "index")
    checked = torch.stack([checked_in_torch(row, m), checked_in_torch(col, n)])
    return torch.sparse_coo_tensor(checked, value, [m, n] + list(value.shape[1:]))  # noqa: RUF005
