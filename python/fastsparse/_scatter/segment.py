"""Reductions and gathers over consecutive runs, along the last axis of `index` or `indptr`."""

from __future__ import annotations

import torch
from torch import Tensor

from .._runtime.arguments import largest_or, require_tensor
from .grouping import Grouping, by_ascending_index, by_index, by_pointers, resized
from .reductions import check_out, extremum_into, overwrite, reduce_into, size_for


def _last_axis(src: Tensor, index: Tensor, name: str) -> int:
    require_tensor(src, "src")
    require_tensor(index, name)
    if index.dim() == 0 or index.dim() > src.dim():
        raise ValueError(f"{name} has {index.dim()} dimensions, but it must have 1 to {src.dim()}")
    return index.dim() - 1


def _runs_of_index(
    src: Tensor, index: Tensor, out: Tensor | None, dim_size: int | None
) -> Grouping:
    dim = _last_axis(src, index, "index")
    return by_ascending_index(list(src.shape), index, dim, size_for(src, dim, out, dim_size))


def runs_of_pointers(src: Tensor, indptr: Tensor) -> Grouping:
    _last_axis(src, indptr, "indptr")
    return by_pointers(list(src.shape), indptr)


def segment_coo(
    src: Tensor,
    index: Tensor,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    """Like `scatter`, for an `index` (..., E) that ascends along its last axis.

    `src` is (..., E, ...) and the result is (..., G, ...). Integer means round towards zero.
    """
    return reduce_into(_runs_of_index(src, index, out, dim_size), src, out, reduce, False)


def segment_sum_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    """`segment_coo` with 'sum': (..., E, ...) to (..., G, ...)."""
    return segment_coo(src, index, out, dim_size, "sum")


def segment_add_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    """`segment_coo` with 'add': (..., E, ...) to (..., G, ...)."""
    return segment_coo(src, index, out, dim_size, "add")


def segment_mean_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    """`segment_coo` with 'mean': (..., E, ...) to (..., G, ...)."""
    return segment_coo(src, index, out, dim_size, "mean")


def segment_min_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    """`segment_coo` with 'min', and the first position of each result: both (..., G, ...)."""
    return extremum_into(_runs_of_index(src, index, out, dim_size), src, out, False)


def segment_max_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    """`segment_coo` with 'max', and the first position of each result: both (..., G, ...)."""
    return extremum_into(_runs_of_index(src, index, out, dim_size), src, out, True)


def gather_coo(src: Tensor, index: Tensor, out: Tensor | None = None) -> Tensor:
    """Gives each position of `index` (..., E) its row of `src` (..., G, ...): (..., E, ...)."""
    dim = _last_axis(src, index, "index")
    shape = resized(list(src.shape), dim, index.size(dim))
    return overwrite(out, by_index(shape, index, dim, src.size(dim)).spread(src))


def segment_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None, reduce: str = "sum"
) -> Tensor:
    """Reduces `src[indptr[i]:indptr[i + 1]]` for each i. Here `out` is overwritten.

    `src` is (..., E, ...), `indptr` is (..., G + 1) and the result is (..., G, ...).

    >>> segment_csr(torch.tensor([1.0, 2.0, 4.0]), torch.tensor([0, 2, 2, 3]))
    tensor([3., 0., 4.])
    """
    return overwrite(out, reduce_into(runs_of_pointers(src, indptr), src, None, reduce, False))


def segment_sum_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """`segment_csr` with 'sum': (..., E, ...) to (..., G, ...)."""
    return segment_csr(src, indptr, out, "sum")


def segment_add_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """`segment_csr` with 'add': (..., E, ...) to (..., G, ...)."""
    return segment_csr(src, indptr, out, "add")


def segment_mean_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """`segment_csr` with 'mean': (..., E, ...) to (..., G, ...)."""
    return segment_csr(src, indptr, out, "mean")


def segment_min_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """`segment_csr` with 'min', and the first position of each result: both (..., G, ...)."""
    result, arg = runs_of_pointers(src, indptr).extremum(False, src)
    return overwrite(out, result), arg


def segment_max_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """`segment_csr` with 'max', and the first position of each result: both (..., G, ...)."""
    result, arg = runs_of_pointers(src, indptr).extremum(True, src)
    return overwrite(out, result), arg


def gather_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """Repeats row i of `src` (..., G, ...) over `indptr[i]:indptr[i + 1]`, giving (..., E, ...).

    The result ends at the last pointer. `out` sets its length instead, without waiting for a GPU,
    and keeps what it holds outside the pointers.
    """
    dim = _last_axis(src, indptr, "indptr")
    length = size_for(src, dim, out, None)
    if length is None:
        length = largest_or(0, indptr)
    runs = by_pointers(resized(list(src.shape), dim, length), indptr)
    if runs.size != src.size(dim):
        raise ValueError(f"indptr describes {runs.size} segments, but src has {src.size(dim)}")
    result = runs.spread(src)
    if out is None:
        return result
    check_out(out, result)
    is_covered = runs.spread(
        torch.ones(runs.varying_shape(runs.size), dtype=torch.bool, device=src.device)
    )
    return out.copy_(torch.where(is_covered, result, out))
