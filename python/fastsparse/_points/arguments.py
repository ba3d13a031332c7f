"""Brings points and their options into the form that the operators take."""

from __future__ import annotations

import torch
from torch import Tensor

from .._runtime.arguments import integer, require_tensor


def real_dtype(dtype: torch.dtype, is_floating: bool) -> torch.dtype:
    """One that holds the coordinates exactly."""
    return torch.promote_types(dtype, torch.float32) if is_floating else torch.float64


def as_points(x: Tensor, name: str) -> Tensor:
    """A float32 or float64 matrix. A vector is one column."""
    require_tensor(x, name)
    if x.dim() == 0 or x.is_complex():
        raise ValueError(f"{name} must hold real coordinates, with a row for each point")
    if x.dim() > 2:
        raise ValueError(
            f"{name} has shape {list(x.shape)}, but it must be [N, D]. Give a stack of clouds as "
            "one matrix, with a batch that holds each row's cloud"
        )
    x = x.detach().to(real_dtype(x.dtype, x.is_floating_point()))
    return x.unsqueeze(1) if x.dim() == 1 else x


def as_point_pair(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    x, y = as_points(x, "x"), as_points(y, "y")
    if not torch.jit.is_tracing():  # an empty side may have any width
        if x.size(1) != y.size(1):
            if x.size(0) == 0:
                x = x.new_empty(0, y.size(1))
            elif y.size(0) == 0:
                y = y.new_empty(0, x.size(1))
    dtype = torch.promote_types(x.dtype, y.dtype)
    return x.to(dtype), y.to(dtype)


def directions(x: Tensor) -> Tensor:
    """Unit vectors, whose distances rank as the cosine does. A zero row gets an axis of its own."""
    largest = x.abs().amax(1, keepdim=True)
    is_zero = largest == 0
    scaled = torch.cat([x / largest.masked_fill(is_zero, 1), is_zero.to(x.dtype)], 1)
    return scaled / scaled.square().sum(1, keepdim=True).sqrt()


def neighbor_cap(max_num_neighbors: int | None) -> int:
    most = -1 if max_num_neighbors is None else integer(max_num_neighbors, "max_num_neighbors")
    return 1 << 62 if most < 0 else most


def has_centres_first(flow: str) -> bool:
    if flow not in ["source_to_target", "target_to_source"]:
        raise ValueError(
            f"flow is '{flow}', but it must be 'source_to_target' or 'target_to_source'"
        )
    return flow == "target_to_source"
