"""The operators over groups, chosen by name."""

from __future__ import annotations

from torch import Tensor

from .gather import scatter_sum
from .scatter_extremum import scatter_max, scatter_min
from .scatter_logsumexp import scatter_logsumexp
from .scatter_mean import scatter_mean
from .scatter_mul import scatter_mul
from .scatter_std import scatter_std
from .softmax import scatter_softmax


def reduce_groups(
    reduce: str,
    src: Tensor,
    dim: int,
    size: int,
    index: Tensor | None,
    ptr: Tensor | None,
    order: Tensor | None,
) -> Tensor:
    """Every one that has a single result."""
    if reduce == "sum":
        return scatter_sum(src, dim, size, index, ptr, order)
    if reduce == "mean" or reduce == "floor_mean":
        return scatter_mean(src, dim, size, index, ptr, order, reduce == "floor_mean")
    if reduce == "softmax" or reduce == "log_softmax":
        return scatter_softmax(src, dim, size, index, ptr, order, reduce == "log_softmax")
    if reduce == "mul":
        return scatter_mul(src, dim, size, index, ptr, order)
    if reduce == "logsumexp":
        return scatter_logsumexp(src, dim, size, index, ptr, order)
    if reduce == "std" or reduce == "biased_std":
        return scatter_std(src, dim, size, index, ptr, order, reduce == "std")
    raise ValueError(f"there is no reduction named '{reduce}'")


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
        return scatter_max(src, dim, size, index, ptr, order)
    return scatter_min(src, dim, size, index, ptr, order)
