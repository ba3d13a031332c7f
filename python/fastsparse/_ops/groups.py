"""The groups of a scatter operator, as its derivatives see them."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .gather import gather, scatter_sum
from .registration.derivatives import Arguments, Gradients, primals, save
from .shapes import along


class Groups(NamedTuple):
    """The `length` positions of axis `dim` fall into `size` groups."""

    dim: int
    size: int
    length: int
    index: Tensor | None  # type: ignore[assignment]
    ptr: Tensor | None
    order: Tensor | None

    @property
    def arguments(self) -> tuple[int, int, Tensor | None, Tensor | None, Tensor | None]:
        """What every operator over groups takes after `src`."""
        return self.dim, self.size, self.index, self.ptr, self.order

    def sum(self, per_member: Tensor) -> Tensor:
        return scatter_sum(per_member, *self.arguments)

    def spread(self, per_group: Tensor) -> Tensor:
        return gather(per_group, self.dim, self.length, self.index, self.ptr, self.order)

    def total(self, per_member: Tensor) -> Tensor:
        """Gives each member the sum of its group."""
        return self.spread(self.sum(per_member))

    def counts(self, device: torch.device) -> Tensor:
        if self.ptr is not None:
            return self.ptr.diff()
        ones = torch.ones(1, dtype=torch.int64, device=device).expand(self.length)
        return self._replace(dim=0).sum(ones)

    def members_only(self, per_member: Tensor) -> Tensor:
        """Zeroes the positions that pointers leave out."""
        if self.index is not None or self.ptr is None:
            return per_member
        position = torch.arange(self.length, device=self.ptr.device)
        is_member = (position >= self.ptr[0]) & (position < self.ptr[-1])
        return per_member.where(along(is_member, self.dim, per_member.dim()), 0)


def save_groups(ctx: Any, inputs: Arguments, *tensors: Tensor | None) -> None:
    src, dim, size, index, ptr, order = inputs[:6]
    ctx.axis = dim, size, src.size(dim)
    save(ctx, index, ptr, order, *tensors)


def saved_groups(ctx: Any, for_jvp: bool = False) -> tuple[Groups, Any]:
    """The groups, and the list of the other tensors that were saved."""
    index, ptr, order, *tensors = primals(ctx) if for_jvp else ctx.saved_tensors
    dim, size, length = ctx.axis
    return Groups(dim, size, length, index, ptr, order), tensors


class FromPartials(ABC):
    """The derivatives of a reduction, given that of each group's result in each of its members."""

    @abstractmethod
    def partials(self, src: Tensor, groups: Groups, *options: Any) -> Tensor:
        """`options` are the operator's arguments after `order`."""

    def setup_context(self, ctx: Any, inputs: Arguments, output: Tensor) -> None:
        save_groups(ctx, inputs, inputs[0])
        ctx.options = inputs[6:]

    def backward(self, ctx: Any, grad: Tensor) -> Gradients:
        groups, (src,) = saved_groups(ctx)
        partials = self.partials(src, groups, *ctx.options)
        return (groups.members_only(groups.spread(grad) * partials),)

    def jvp(self, ctx: Any, tangent: Tensor, *_: None) -> Tensor:
        groups, (src,) = saved_groups(ctx, for_jvp=True)
        return groups.sum(tangent * self.partials(src, groups, *ctx.options))
