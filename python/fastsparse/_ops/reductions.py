"""The operators over groups, chosen by name."""

from __future__ import annotations

from torch import Tensor

from .._runtime.modes import is_recording
from .gather import sum_of_groups
from .scatter_extremum import scatter_max, scatter_min
from .scatter_logsumexp import scatter_logsumexp
from .scatter_mean import scatter_mean
from .scatter_mul import scatter_mul
from .scatter_std import scatter_std
from .softmax import scatter_softmax
from .sort import group_index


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
        return sum_of_groups(src, dim, size, index, ptr, order)
    if reduce == "mean" or reduce == "floor_mean":
        return scatter_mean(src, dim, size, index, ptr, order, reduce == "floor_mean")
    # On a GPU the others sort, and so would their gradients. This sort serves both.
    if src.is_cuda and src.requires_grad and not is_recording():
        if index is not None and ptr is None:
            ptr, order = group_index(index, size)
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
