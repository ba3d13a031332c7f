"""The product of each group. Its derivative in a factor is the product of the others."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .gather import batch_of_src, fake_resized
from .groups import FromPartials, Groups
from .registration.derivatives import differentiable, may_be_differentiated
from .registration.library import fake
from .shapes import along, widened
from .sort import index_sort


class _Product(FromPartials):
    def partials(self, src: Tensor, groups: Groups, *options: Any) -> Tensor:
        product_of_others = _by_scans if may_be_differentiated() else _by_division
        return product_of_others(widened(src), groups).to(src.dtype)


@differentiable("scatter_mul", ["src"], _Product(), batch_of_src)
def scatter_mul(
    src: Tensor,
    dim: int,
    size: int,
    index: Tensor | None,
    ptr: Tensor | None = None,
    order: Tensor | None = None,
) -> Tensor:
    return torch.ops.fastsparse.scatter_mul(src, dim, size, index, ptr, order)


fake("scatter_mul")(fake_resized)


def _by_division(src: Tensor, groups: Groups) -> Tensor:
    """Quick, and right in value even at zeros, but not in its own derivatives there."""
    is_zero = src == 0
    nonzero = src.masked_fill(is_zero, 1)
    other_zeros = groups.total(is_zero.int()) - is_zero.int()
    products = groups.spread(scatter_mul(nonzero, *groups.arguments))
    return (products / nonzero).masked_fill(other_zeros > 0, 0)


def _by_scans(src: Tensor, groups: Groups) -> Tensor:
    """The factors before times the factors after: a polynomial, and so exact to any order."""
    dim = groups.dim
    if groups.index is None:
        numbers = torch.arange(1, groups.size + 1, device=src.device)
        group, order = groups._replace(dim=0).spread(numbers), None
    else:
        group, order = index_sort(groups.index, groups.size)
        src = src.index_select(dim, order)
    before = _product_before(src, group, dim)
    after = _product_before(src.flip(dim), group.flip(0), dim).flip(dim)
    others = before * after
    return others if order is None else others.index_select(dim, order.argsort())


def _product_before(src: Tensor, group: Tensor, dim: int) -> Tensor:
    position = torch.arange(group.numel(), device=group.device)

    def earlier(values: Tensor, distance: int) -> Tensor:
        is_same_group = (group.roll(distance) == group) & (position >= distance)
        return values.roll(distance, dim).where(along(is_same_group, dim, src.dim()), 1)

    product = earlier(src, 1)
    distance = 1
    while distance < group.numel():
        product = product * earlier(product, distance)
        distance *= 2
    return product
