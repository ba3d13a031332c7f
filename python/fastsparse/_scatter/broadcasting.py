"""How an index or a tensor of pointers lines up with a source."""

from __future__ import annotations

import torch
from torch import Tensor

from .._runtime.arguments import integer


def axis_of(src: Tensor, dim: int) -> int:
    dim, rank = integer(dim, "dim"), src.dim()
    if dim < -rank or dim >= rank:
        raise IndexError(f"dim is {dim}, but src has shape {list(src.shape)}")
    return dim + rank if dim < 0 else dim


def aligned(index: Tensor, shape: list[int], dim: int, name: str) -> Tensor:
    """A view with the rank of `shape`. A vector lies along `dim`, and others start at axis 0."""
    given = list(index.shape)
    sizes = [1] * dim + given if index.dim() == 1 else given
    sizes = sizes + [1] * (len(shape) - len(sizes))
    fits = len(sizes) == len(shape)
    for axis in range(len(shape)):
        fits = fits and (sizes[axis] == shape[axis] or sizes[axis] == 1)
    if not fits:
        raise RuntimeError(
            f"{name} has shape {given}, which does not broadcast to {shape} along dim {dim}"
        )
    return index if len(given) == len(shape) else index.view(sizes)


def broadcast(src: Tensor, other: Tensor, dim: int) -> Tensor:
    """Views the index `src` with the shape of `other`, lining it up with `dim` if it is 1-D."""
    return aligned(src, list(other.shape), axis_of(other, dim), "index").expand_as(other)


def varying_axes(index: Tensor, dim: int) -> list[int]:
    """`dim`, and the axes of `aligned(index)` along which it is not merely repeated."""
    axes: list[int] = []
    for axis in range(max(index.dim(), dim + 1)):
        if axis == dim:
            axes.append(axis)
        elif index.dim() > 1 and axis < index.dim():
            # An axis that has size 1 in the example of a trace may be longer later.
            size = index.size(axis)
            if torch.jit.is_tracing() or size == 0 or (size > 1 and index.stride(axis) != 0):
                axes.append(axis)
    return axes


def only_along(axes: list[int], index: Tensor, shape: list[int]) -> Tensor:
    """An aligned index with the sizes of `shape` on `axes`, and 1 on the others."""
    sizes = [1] * len(shape)
    for axis in range(len(shape)):
        if axis in axes:
            sizes[axis] = shape[axis]
        elif index.size(axis) > 1:
            index = index.narrow(axis, 0, 1)
    return index.expand(sizes)
