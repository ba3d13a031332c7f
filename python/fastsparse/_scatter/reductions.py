"""Each reduction over a Grouping, and how it joins what `out` already holds.

A call that raises leaves `out` untouched.
"""

from __future__ import annotations

import torch
from torch import Tensor

from .._ops.along_dim import add_along_dim_, can_add_in_place
from .._runtime.arguments import integer, require_tensor_or_none
from .._runtime.modes import is_eager
from .broadcasting import aligned, axis_of
from .grouping import Grouping


def size_for(src: Tensor, dim: int, out: Tensor | None, dim_size: int | None) -> int | None:
    require_tensor_or_none(out, "out")
    if out is None:
        return None if dim_size is None else integer(dim_size, "dim_size")
    if out.dim() != src.dim():
        raise ValueError(f"out has shape {list(out.shape)}, but src has {src.dim()} dimensions")
    return out.size(axis_of(src, dim))


def check_out(out: Tensor, result: Tensor) -> None:
    require_tensor_or_none(out, "out")
    if list(out.shape) != list(result.shape):
        raise ValueError(
            f"out has shape {list(out.shape)}, but the result has {list(result.shape)}"
        )
    if out.dtype != result.dtype:
        raise TypeError(f"out has dtype {out.dtype}, but src has {result.dtype}")
    if out.device != result.device:
        raise ValueError(f"out is on {out.device}, but src is on {result.device}")


def _linear(grouping: Grouping, reduce: str, src: Tensor) -> Tensor:
    if src.is_complex():
        return torch.view_as_complex(
            grouping.reduce(reduce, torch.view_as_real(src.resolve_conj()))
        )
    return grouping.reduce(reduce, src)


def _was_added_in_place(grouping: Grouping, src: Tensor, out: Tensor) -> bool:
    """Where few groups get a member, passes over all of them would cost more than the sum."""
    if not torch.jit.is_scripting():
        index, dim = grouping.aligned_index, grouping.dim
        if not is_eager() or 2 * grouping.size <= src.size(dim):
            return False
        if index is None and len(grouping.axes) == 1 and grouping.index is not None:
            index = aligned(grouping.index, grouping.shape, dim, "index")
        fits = list(out.shape) == grouping.result_shape()
        if index is not None and fits and can_add_in_place(out, src, index):
            add_along_dim_(out, src, dim, index)
            return True
    return False


def sum_into(grouping: Grouping, src: Tensor, out: Tensor | None) -> Tensor:
    if out is not None and _was_added_in_place(grouping, src, out):
        return out
    if src.dtype == torch.bool:
        result = grouping.reduce("sum", src.int()) != 0
    else:
        result = _linear(grouping, "sum", src)
    if out is None:
        return result
    check_out(out, result)
    return out.add_(result)


def product_into(grouping: Grouping, src: Tensor, out: Tensor | None) -> Tensor:
    result = grouping.reduce("mul", src)
    if out is None:
        return result
    check_out(out, result)
    return out.mul_(result)


def mean_into(grouping: Grouping, src: Tensor, out: Tensor | None, floor: bool) -> Tensor:
    """What `out` holds is added to the sum, but not to the count."""
    if out is not None and _was_added_in_place(grouping, src, out):
        return out.div_(grouping.counts(src.device).clamp_(min=1).to(out.dtype))
    result = _linear(grouping, "floor_mean" if floor else "mean", src)
    if out is None:
        return result
    check_out(out, result)
    counts = grouping.counts(src.device).clamp(min=1)
    if src.is_floating_point() or src.is_complex():
        return out.copy_(out.to(torch.promote_types(out.dtype, torch.float32)) / counts + result)
    total = grouping.reduce("sum", src.long()) + out
    return out.copy_(total.div(counts, rounding_mode="floor" if floor else "trunc"))


def extremum_into(
    grouping: Grouping, src: Tensor, out: Tensor | None, largest: bool
) -> tuple[Tensor, Tensor]:
    """What `out` holds wins ties, and takes the gradient where it wins."""
    result, arg = grouping.extremum(largest, src)
    if out is None:
        return result, arg
    check_out(out, result)
    prior, empty = out.clone(), src.size(grouping.dim)
    is_no_better = result <= prior if largest else result >= prior
    prior_stays = is_no_better | result.isnan() | (arg == empty)
    return out.copy_(torch.where(prior_stays, prior, result)), arg.where(
        ~prior_stays, torch.zeros_like(arg) + empty
    )


def reduce_into(
    grouping: Grouping, src: Tensor, out: Tensor | None, reduce: str, floor: bool
) -> Tensor:
    if reduce == "sum" or reduce == "add":
        return sum_into(grouping, src, out)
    if reduce == "mean":
        return mean_into(grouping, src, out, floor)
    if reduce == "min" or reduce == "max":
        return extremum_into(grouping, src, out, reduce == "max")[0]
    raise ValueError(
        f"reduce is '{reduce}', but it must be sum, add, mean, min, max or, in scatter, mul"
    )


def overwrite(out: Tensor | None, result: Tensor) -> Tensor:
    if out is None:
        return result
    check_out(out, result)
    return out.copy_(result)
