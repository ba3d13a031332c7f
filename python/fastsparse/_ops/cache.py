"""The `cache` argument of an operator: a plan in a plain eager call, and its token in any other."""

from __future__ import annotations

from typing import TYPE_CHECKING, Optional, TypeAlias

import torch
from torch import Tensor
from torch.nn import Parameter

if TYPE_CHECKING:
    from .transposes import Transpose

# Of the arguments of a call that may go past the dispatcher, which takes no plan.
PLAIN_TYPES: set[type] = {Tensor, Parameter, type(None), bool, int, float, str}


class PlanInterface:
    """What an operator may ask of a plan."""

    token: Tensor

    def __init_subclass__(cls) -> None:
        PLAIN_TYPES.add(cls)

    def transpose(self) -> Transpose:
        raise NotImplementedError

    def longest_row(self) -> int:
        raise NotImplementedError

    def owns(self, rowptr: Tensor, col: Tensor, num_cols: int) -> bool:
        raise NotImplementedError


if TYPE_CHECKING:
    Cache: TypeAlias = PlanInterface | Tensor | None
else:
    Cache = Optional[Tensor]  # noqa: UP045 - all that TorchScript ever sees


def new_token(col: Tensor) -> Tensor:
    """A tensor that stands for the lifetime of a plan. What it holds is never read."""
    return col.new_empty(1, dtype=torch.uint8)
