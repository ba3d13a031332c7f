"""Softmax, logsumexp and the standard deviation of groups."""

from __future__ import annotations

import torch
from torch import Tensor

from .._runtime.arguments import constant
from .grouping import Grouping
from .reductions import check_out
from .scatter import group
from .sorted_index import SortedIndex


def _is_negligible(eps: float) -> bool:
    """`eps` is added to a sum that is at least 1, so the default all but vanishes in rounding."""
    return abs(constant(eps, "eps")) <= 1e-12


def _shift_by_eps(grouping: Grouping, src: Tensor, eps: float) -> Tensor:
    """log(s + eps) - log(s), where s is a group's sum of exp(x - max)."""
    largest_share = grouping.extremum(True, grouping.reduce("softmax", src))[0]
    return (eps * largest_share).log1p().to(src.dtype)  # CUDA's autocast widens log1p


def scatter_softmax(
    src: Tensor, index: Tensor | SortedIndex, dim: int = -1, dim_size: int | None = None
) -> Tensor:
    """The softmax within each group, in the shape and order of `src`. `index` is as in `scatter`.

    >>> scatter_softmax(torch.zeros(3), torch.tensor([0, 1, 0]))
    tensor([0.5000, 1.0000, 0.5000])
    """
    return group(src, index, dim, None, dim_size).reduce("softmax", src)


def scatter_log_softmax(
    src: Tensor,
    index: Tensor | SortedIndex,
    dim: int = -1,
    eps: float = 1e-12,
    dim_size: int | None = None,
) -> Tensor:
    """The logarithm of `scatter_softmax`, without its underflow, in the shape of `src`."""
    grouping = group(src, index, dim, None, dim_size)
    result = grouping.reduce("log_softmax", src)
    return (
        result
        if _is_negligible(eps)
        else result - grouping.spread(_shift_by_eps(grouping, src, eps))
    )


def scatter_logsumexp(
    src: Tensor,
    index: Tensor | SortedIndex,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    eps: float = 1e-12,
) -> Tensor:
    """log(sum(exp(x))) of each group; 0 for an empty one. Shapes are as in `scatter`.

    What `out` holds is one more member.
    """
    grouping = group(src, index, dim, out, dim_size)
    result = grouping.reduce("logsumexp", src)
    if not _is_negligible(eps):
        result = result + _shift_by_eps(grouping, src, eps)
    if out is None:
        return result
    check_out(out, result)
    prior = out.clone()
    return out.copy_(torch.where(grouping.counts(src.device) > 0, prior.logaddexp(result), prior))


def with_fractions(src: Tensor) -> Tensor:
    """Integers in the default floating dtype."""
    return src if src.is_floating_point() or src.is_complex() else src / 1


def _divisor(counts: Tensor, unbiased: bool, like: Tensor) -> Tensor:
    return (counts - int(unbiased)).clamp(min=1).type_as(like) + 1e-6


def deviation(squares: Tensor, counts: Tensor, unbiased: bool, out: Tensor | None) -> Tensor:
    """From the sums of squared deviations. An empty group keeps what `out` holds."""
    variance = squares / _divisor(counts, unbiased, squares)
    # The square root has no finite gradient at 0.
    is_flat = (variance == 0) | (counts == 0)
    std = variance.masked_fill(is_flat, 1).sqrt().masked_fill(is_flat, 0)
    return std if out is None else torch.where(counts > 0, std, out)


def scatter_std(
    src: Tensor,
    index: Tensor | SortedIndex,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    unbiased: bool = True,
) -> Tensor:
    """The standard deviation of each group; 0 for one of fewer than two members.

    Shapes are as in `scatter`. What `out` holds is added to the sum of squared deviations.
    """
    grouping, src = group(src, index, dim, out, dim_size), with_fractions(src)
    result = grouping.reduce("std" if unbiased else "biased_std", src)
    if out is None:
        return result
    check_out(out, result)
    counts = grouping.counts(src.device)
    wide = result.to(torch.promote_types(src.dtype, torch.float32))
    squares = wide.square() * _divisor(counts, unbiased, wide) + out
    return out.copy_(deviation(squares, counts, unbiased, out))
