"""Reductions of `src` along `dim` into the groups that an index in any order names."""

from __future__ import annotations

import torch
from torch import Tensor

from .._runtime.arguments import require_tensor
from .broadcasting import axis_of
from .grouping import Grouping, by_index, by_sorted_index
from .quick_sum import quick_mean, quick_sum
from .reductions import extremum_into, mean_into, product_into, reduce_into, size_for, sum_into
from .sorted_index import SortedIndex


def group(
    src: Tensor, index: Tensor | SortedIndex, dim: int, out: Tensor | None, dim_size: int | None
) -> Grouping:
    require_tensor(src, "src")
    size = size_for(src, dim, out, dim_size)
    if isinstance(index, Tensor):
        return by_index(list(src.shape), index, axis_of(src, dim), size)
    if not torch.jit.is_scripting():
        if not isinstance(index, SortedIndex):
            raise TypeError(f"index must be a Tensor or a SortedIndex, not {type(index).__name__}")
    return by_sorted_index(list(src.shape), index, axis_of(src, dim), size)


def scatter_sum(
    src: Tensor,
    index: Tensor | SortedIndex,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """The sum of each group, added to `out` if that is given. Shapes are as in `scatter`."""
    if not torch.jit.is_scripting():
        if out is None:
            total = quick_sum(src, index, dim, dim_size)
            if total is not None:
                return total
    return sum_into(group(src, index, dim, out, dim_size), src, out)


def scatter_add(
    src: Tensor,
    index: Tensor | SortedIndex,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """Another name for `scatter_sum`."""
    return scatter_sum(src, index, dim, out, dim_size)


def scatter_mul(
    src: Tensor,
    index: Tensor | SortedIndex,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """The product of each group; 1 for an empty one. Shapes are as in `scatter`."""
    return product_into(group(src, index, dim, out, dim_size), src, out)


def scatter_mean(
    src: Tensor,
    index: Tensor | SortedIndex,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """The mean of each group, in the shapes of `scatter`; 0 if it is empty. Integers round down."""
    if not torch.jit.is_scripting():
        if out is None:
            mean = quick_mean(src, index, dim, dim_size)
            if mean is not None:
                return mean
    return mean_into(group(src, index, dim, out, dim_size), src, out, True)


def scatter_min(
    src: Tensor,
    index: Tensor | SortedIndex,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The least of each group and its first position; 0 and `src.size(dim)` for an empty one.

    Both results have the shape of `scatter`'s.
    """
    return extremum_into(group(src, index, dim, out, dim_size), src, out, False)


def scatter_max(
    src: Tensor,
    index: Tensor | SortedIndex,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The greatest of each group and its first position; 0 and `src.size(dim)` for an empty one.

    Both results have the shape of `scatter`'s.

    >>> scatter_max(torch.tensor([1.0, 5.0, 3.0]), torch.tensor([0, 1, 0]))
    (tensor([3., 5.]), tensor([2, 1]))
    """
    return extremum_into(group(src, index, dim, out, dim_size), src, out, True)


def scatter(
    src: Tensor,
    index: Tensor | SortedIndex,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    """Reduces each group by 'sum', 'add', 'mul', 'mean', 'min' or 'max'.

    `src` is (..., E, ...) with E along `dim`, and `index` is (E,) or broadcasts to `src`. The
    result is (..., G, ...). G is the size of `out`, else `dim_size`, else the largest index plus 1.

    >>> scatter(torch.tensor([1.0, 5.0, 3.0]), torch.tensor([0, 2, 0]), reduce="mean")
    tensor([2., 0., 5.])
    """
    if reduce == "sum" or reduce == "add":
        return scatter_sum(src, index, dim, out, dim_size)
    if reduce == "mean":
        return scatter_mean(src, index, dim, out, dim_size)
    if reduce == "mul":
        return scatter_mul(src, index, dim, out, dim_size)
    return reduce_into(group(src, index, dim, out, dim_size), src, out, reduce, True)
