"""The partial derivatives of a product: for each factor, the product of the others in its group."""

import torch
from torch import Tensor

from .. import _torch_private as private
from . import calls
from .groups import Groups
from .shapes import along, widened


def product_of_others(src: Tensor, groups: Groups) -> Tensor:
    may_be_differentiated = torch.is_grad_enabled() or private.in_forward_ad()
    formula = _by_scans if may_be_differentiated else _by_division
    return formula(widened(src), groups).to(src.dtype)


def _by_division(src: Tensor, groups: Groups) -> Tensor:
    """Quick, and right in value even at zeros, but not in its own derivatives there."""
    is_zero = src == 0
    nonzero = src.masked_fill(is_zero, 1)
    other_zeros = groups.total(is_zero.int()) - is_zero.int()
    return (groups.spread(groups.reduce("mul", nonzero)) / nonzero).masked_fill(other_zeros > 0, 0)


def _by_scans(src: Tensor, groups: Groups) -> Tensor:
    """The factors before times the factors after: a polynomial, and so exact to any order."""
    dim = groups.dim
    if groups.index is None:
        numbers = torch.arange(1, groups.size + 1, device=src.device)
        group, order = (
            groups._replace(dim=0, src_shape=torch.Size([groups.length])).spread(numbers),
            None,
        )
    else:
        group, order = calls.index_sort(groups.index, groups.size)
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
