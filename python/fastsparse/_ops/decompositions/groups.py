"""The operators over groups."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..shapes import along, resized, widened, with_zero_row
from .indices import counts_of, ptr2ind, unwrapped

_LONGEST = 1 << 48


class _Groups:
    """Pointers may leave out positions. Those go to a spare group, which `trimmed` drops."""

    def __init__(
        self, dim: int, length: int, size: int, index: Tensor | None, ptr: Tensor | None
    ) -> None:
        self.dim, self.size, self.has_spare = dim, size, index is None
        if index is None:
            assert ptr is not None
            runs = ptr2ind(ptr, length).long()
            index = runs.where(runs >= 0, runs + size + 1)
        self.num_slots = size + 1 if self.has_spare else size
        self.index = unwrapped(index, self.num_slots)

    def reduce(self, src: Tensor, how: str, start: float) -> Tensor:
        slots = along(self.index, self.dim, src.dim()).expand_as(src)
        table = src.new_full(resized(src.shape, self.dim, self.num_slots), start)
        if how == "sum":
            return table.scatter_add(self.dim, slots, src)
        return table.scatter_reduce(self.dim, slots, src, how)

    def spread(self, per_group: Tensor) -> Tensor:
        return per_group.index_select(self.dim, self.index)

    def counts(self, like: Tensor) -> Tensor:
        return along(counts_of(self.index, self.num_slots), self.dim, like.dim())

    def trimmed(self, per_group: Tensor) -> Tensor:
        return per_group.narrow(self.dim, 0, self.size) if self.has_spare else per_group


def _wide(src: Tensor) -> Tensor:
    return widened(src) if src.is_floating_point() else src.long()


def _sum(groups: _Groups, src: Tensor) -> Tensor:
    return groups.reduce(_wide(src), "sum", 0)


def _product(groups: _Groups, src: Tensor) -> Tensor:
    return groups.reduce(_wide(src), "prod", 1)


def _mean(groups: _Groups, src: Tensor, floor: bool = False) -> Tensor:
    total = _sum(groups, src)
    counts = groups.counts(src).clamp(min=1).to(total.dtype)
    if src.is_floating_point():
        return total / counts
    if floor:
        return total.div(counts, rounding_mode="floor")
    return total.abs().div(counts, rounding_mode="floor") * total.sign()


def _std(groups: _Groups, src: Tensor, unbiased: bool = True) -> Tensor:
    deviations = _wide(src) - groups.spread(_mean(groups, src))
    freedom = (groups.counts(src) - int(unbiased)).clamp(min=1).to(deviations.dtype)
    return (_sum(groups, deviations * deviations) / (freedom + 1e-6)).sqrt()


def _best(largest: bool, groups: _Groups, src: Tensor) -> Tensor:
    """NaN is skipped, and a group without numbers gets the worst that its dtype has."""
    wide = _wide(src)
    if wide.is_floating_point():
        worst = -torch.inf if largest else torch.inf
        wide = wide.masked_fill(wide.isnan(), worst)
    else:
        worst = torch.iinfo(torch.int64).min if largest else torch.iinfo(torch.int64).max
    return groups.reduce(wide, "amax" if largest else "amin", worst)


def _extremum(largest: bool, groups: _Groups, src: Tensor) -> tuple[Tensor, Tensor]:
    wide, length = _wide(src), src.size(groups.dim)
    # The extremes rank first and NaN second, so that it is chosen only in a group of nothing else.
    rank = (wide != groups.spread(_best(largest, groups, src))).long() * (2 - (wide != wide).long())
    position = along(torch.arange(length, device=src.device), groups.dim, src.dim())
    first = groups.reduce(rank * _LONGEST + position, "amin", 3 * _LONGEST)
    arg = (first % _LONGEST).where(first < 3 * _LONGEST, torch.zeros_like(first) + length)
    return with_zero_row(src, groups.dim).gather(groups.dim, arg), arg


def _below_maximum(groups: _Groups, src: Tensor) -> tuple[Tensor, Tensor]:
    """Each member less the maximum of its group, and those maxima."""
    wide, highest = _wide(src), _best(True, groups, src)
    return wide - groups.spread(highest), highest


def _softmax(groups: _Groups, src: Tensor, log: bool = False) -> Tensor:
    shifted = _below_maximum(groups, src)[0]
    totals = groups.spread(_sum(groups, shifted.exp()))
    return shifted - totals.log() if log else shifted.exp() / totals


def _logsumexp(groups: _Groups, src: Tensor) -> Tensor:
    shifted, highest = _below_maximum(groups, src)
    # Equal infinities have left NaN.
    shifted = shifted.masked_fill(shifted.isnan() & ~_wide(src).isnan(), 0)
    return (_sum(groups, shifted.exp()).log() + highest).masked_fill(groups.counts(src) == 0, 0)


REDUCTIONS: dict[str, Callable[..., Any]] = {
    "sum": _sum,
    "mul": _product,
    "mean": _mean,
    "std": _std,
    "min": partial(_extremum, False),
    "max": partial(_extremum, True),
    "softmax": _softmax,
    "logsumexp": _logsumexp,
}


def scatter(
    reduction: str,
    src: Tensor,
    dim: int,
    size: int,
    index: Tensor | None = None,
    ptr: Tensor | None = None,
    order: Tensor | None = None,
    *options: bool,
) -> Any:
    groups = _Groups(dim, src.size(dim), size, index, ptr)
    result = REDUCTIONS[reduction](groups, src, *options)
    if isinstance(result, tuple):
        return tuple(groups.trimmed(part).contiguous() for part in result)
    if reduction == "softmax":
        return result.to(src.dtype)
    return groups.trimmed(result).to(src.dtype).contiguous()


def gather(
    src: Tensor,
    dim: int,
    size: int,
    index: Tensor | None = None,
    ptr: Tensor | None = None,
    order: Tensor | None = None,
) -> Tensor:
    groups = _Groups(dim, size, src.size(dim), index, ptr)
    return groups.spread(with_zero_row(src, dim) if groups.has_spare else src)
