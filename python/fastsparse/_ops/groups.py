"""The groups of a scatter operator, as its derivative formulas see them."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from . import calls
from .derivatives import Values
from .shapes import along


class Groups(NamedTuple):
    dim: int
    size: int
    index: Tensor | None  # type: ignore[assignment]
    ptr: Tensor | None
    order: Tensor | None
    src_shape: torch.Size

    @property
    def length(self) -> int:
        return self.src_shape[self.dim]

    @property
    def arguments(self) -> tuple[int, int, Tensor | None, Tensor | None, Tensor | None]:
        return self.dim, self.size, self.index, self.ptr, self.order

    def reduce(self, reduction: str, per_member: Tensor) -> Tensor:
        return calls.reduce_groups(reduction, per_member, *self.arguments)

    def spread(self, per_group: Tensor) -> Tensor:
        return calls.gather(per_group, self.dim, self.length, self.index, self.ptr, self.order)

    def total(self, per_member: Tensor) -> Tensor:
        """Gives each member the sum of its group."""
        return self.spread(self.reduce("sum", per_member))

    def counts(self, device: torch.device) -> Tensor:
        if self.ptr is not None:
            return self.ptr.diff()
        ones = torch.ones(1, dtype=torch.int64, device=device).expand(self.length)
        return self._replace(dim=0).reduce("sum", ones)

    def members_only(self, per_member: Tensor) -> Tensor:
        """Zeroes the positions that pointers leave out."""
        if self.index is not None or self.ptr is None:
            return per_member
        position = torch.arange(self.length, device=self.ptr.device)
        is_member = (position >= self.ptr[0]) & (position < self.ptr[-1])
        return per_member.where(along(is_member, self.dim, per_member.dim()), 0)


def batch_of_src(operator: Any, values: Values, batched: set[str]) -> Any:
    if batched != {"src"}:
        return None
    dim = values["dim"]
    return operator(*(values | {"dim": dim + 1 if dim >= 0 else dim}).values())
