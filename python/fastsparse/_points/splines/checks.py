"""Checks of the spline functions' arguments, whose messages name the argument."""

from __future__ import annotations

import torch
from torch import Tensor

from ..._ops.indices import checked_index
from ..._runtime.arguments import require_tensor
from ..._runtime.errors import IndexRangeError
from ..._runtime.torchscript import scripted_as


def require_floating(tensor: Tensor, name: str) -> None:
    require_tensor(tensor, name)
    if not tensor.is_floating_point():
        raise TypeError(f"{name} has dtype {tensor.dtype}, but it must be floating")


def require_index(tensor: Tensor, name: str) -> None:
    require_tensor(tensor, name)
    if tensor.dtype != torch.int64 and tensor.dtype != torch.int32:
        raise TypeError(f"{name} has dtype {tensor.dtype}, but it must be int32 or int64")


def require_rank(tensor: Tensor, name: str, rank: int, axes: str) -> None:
    if tensor.dim() != rank:
        raise ValueError(f"{name} has shape {list(tensor.shape)}, but it must be {axes}")


def require_layout(tensor: Tensor, name: str, shape: list[int], device: torch.device) -> None:
    if list(tensor.shape) != shape:
        raise ValueError(
            f"{name} has shape {list(tensor.shape)}, but the other arguments call for {shape}"
        )
    if tensor.device != device:
        raise ValueError(f"{name} is on {tensor.device}, but the other arguments are on {device}")


def columns(tensor: Tensor, name: str, axes: str) -> Tensor:
    """A floating matrix. A vector counts as one column."""
    require_floating(tensor, name)
    if tensor.dim() == 1:
        return tensor.unsqueeze(1)
    require_rank(tensor, name, 2, axes)
    return tensor


def check_weight(weight: Tensor, x: Tensor) -> None:
    require_floating(weight, "weight")
    require_rank(weight, "weight", 3, "[K, I, O]")
    require_layout(weight, "weight", [weight.size(0), x.size(1), weight.size(2)], x.device)


def _in_range(index: Tensor, name: str, bound: int) -> Tensor:
    return checked_index(index, bound)


@scripted_as(_in_range)  # TorchScript has no `try`
def in_range(index: Tensor, name: str, bound: int) -> Tensor:
    """An int64 copy with which it is safe to compute offsets."""
    try:
        return checked_index(index, bound)
    except IndexRangeError as error:
        if not index.is_cpu:  # a GPU raises the faults of earlier calls
            raise
        raise IndexRangeError(f"{name} is out of range: {error}") from None
