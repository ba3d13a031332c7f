"""pyg-lib's scatters and segments where they differ from torch_scatter's. They script."""

from __future__ import annotations

import torch
from torch import Tensor

from .._scatter import composite, segment
from .._scatter.reductions import check_out, extremum_into, reduce_into, size_for, sum_into
from .._scatter.scatter import group
from .._scatter.segment import runs_of_pointers


def _overwrite_used(
    out: Tensor | None, result: Tensor, src: Tensor, index: Tensor, dim: int
) -> Tensor:
    """An empty group keeps what `out` holds."""
    if out is None:
        return result
    check_out(out, result)
    is_used = group(src, index, dim, out, None).counts(src.device) > 0
    return out.copy_(torch.where(is_used, result, out))


def segment_sum_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """`fastsparse.segment_sum_csr`, but the sums (..., G, ...) are added to `out`."""
    return sum_into(runs_of_pointers(src, indptr), src, out)


def segment_min_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """`fastsparse.segment_min_csr`, but what `out` (..., G, ...) holds is one more member."""
    return extremum_into(runs_of_pointers(src, indptr), src, out, False)


def segment_max_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """`fastsparse.segment_max_csr`, but what `out` (..., G, ...) holds is one more member."""
    return extremum_into(runs_of_pointers(src, indptr), src, out, True)


def segment_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None, reduce: str = "sum"
) -> Tensor:
    """`fastsparse.segment_csr`, but `out` (..., G, ...) takes part in all except the mean."""
    if reduce == "mean":
        return segment.segment_mean_csr(src, indptr, out)
    return reduce_into(runs_of_pointers(src, indptr), src, out, reduce, False)


def segment_mean_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    """`fastsparse.segment_mean_coo`, but a group with members overwrites `out` (..., G, ...)."""
    dim = index.dim() - 1
    means = segment.segment_mean_coo(src, index, None, size_for(src, dim, out, dim_size))
    return _overwrite_used(out, means, src, index, dim)


def segment_coo(
    src: Tensor,
    index: Tensor,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    """`fastsparse.segment_coo`, but a mean overwrites `out` (..., G, ...) as above."""
    if reduce == "mean":
        return segment_mean_coo(src, index, out, dim_size)
    return segment.segment_coo(src, index, out, dim_size, reduce)


def scatter_logsumexp(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    eps: float = 1e-12,
) -> Tensor:
    """`fastsparse.scatter_logsumexp`, but a group with members overwrites `out` (..., G, ...)."""
    size = size_for(src, dim, out, dim_size)
    result = composite.scatter_logsumexp(src, index, dim, None, size, eps)
    return _overwrite_used(out, result, src, index, dim)


def scatter_log_softmax(
    src: Tensor, index: Tensor, dim: int = -1, dim_size: int | None = None, eps: float = 1e-12
) -> Tensor:
    """`fastsparse.scatter_log_softmax`, with the last two arguments swapped."""
    return composite.scatter_log_softmax(src, index, dim, eps, dim_size)


def scatter_std(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    unbiased: bool = True,
) -> Tensor:
    """`fastsparse.scatter_std`, for a floating `src` (..., E, ...) only."""
    if not src.is_floating_point():
        raise ValueError(f"src has dtype {src.dtype}, but it must be floating")
    return composite.scatter_std(src, index, dim, out, dim_size, unbiased)
