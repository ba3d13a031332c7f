"""Brings any index or pointer tensor that broadcasts against a source down to one dimension.

An index that varies along `dim` alone is used as it is. Any other numbers its groups across all
the axes up to the last one on which it varies, and those axes of the source are flattened.
"""

from __future__ import annotations

import torch
from torch import Tensor

from .._arguments import integer
from .._compat.torchscript import Device
from .._ops.gather import gather
from .._ops.indices import flatten_index, ind2ptr
from .._ops.reductions import extremum_of_groups, reduce_groups
from .sorted_index import SortedIndex, size_covering


def product(sizes: list[int]) -> int:
    total = 1
    for size in sizes:
        total *= size
    return total


def resized(shape: list[int], dim: int, size: int) -> list[int]:
    return shape[:dim] + [size] + shape[dim + 1 :]  # noqa: RUF005 - TorchScript cannot unpack


def axis_of(src: Tensor, dim: int) -> int:
    dim = integer(dim, "dim")
    if dim < -src.dim() or dim >= src.dim():
        raise IndexError(f"dim is {dim}, but src has shape {list(src.shape)}")
    return dim + src.dim() if dim < 0 else dim


def broadcast(src: Tensor, other: Tensor, dim: int) -> Tensor:
    """Views the index `src` with the shape of `other`, lining it up with `dim` if it is 1-D."""
    return _expanded(src, list(other.shape), axis_of(other, dim), "index")


def _expanded(index: Tensor, shape: list[int], dim: int, name: str) -> Tensor:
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
    return index.view(sizes).expand(shape)


def _without_repeats(index: Tensor, dim: int) -> Tensor:
    """Drops the trailing axes along which an expanded index repeats; all, if only those do."""
    rank = 0
    for axis in range(index.dim()):
        if axis != dim and index.size(axis) != 1 and index.stride(axis) != 0:
            rank = axis + 1
    rank_before = index.dim()
    for axis in range(rank_before - 1, -1, -1):
        if axis != dim and axis >= rank and (rank == 0 or axis > dim):
            index = (
                index.select(axis, 0)
                if index.size(axis) > 0
                else index.sum(axis, dtype=index.dtype)
            )
    return index


class Grouping:
    """The members, shaped `shape`, fall into `size` groups along `dim`."""

    def __init__(self, shape: list[int], dim: int, size: int) -> None:
        self.shape = shape
        self.dim = dim
        self.size = size
        self.index = torch.jit.annotate(Tensor | None, None)
        self.ptr = torch.jit.annotate(Tensor | None, None)
        self.order = torch.jit.annotate(Tensor | None, None)
        self.flattened_axes = 0
        # Flattened pointers have one more group per batch: what lies between it and the next.
        self.spare_groups = 0

    def result_shape(self) -> list[int]:
        return resized(self.shape, self.dim, self.size)

    def _padded_shape(self) -> list[int]:
        return resized(self.shape, self.dim, self.size + self.spare_groups)

    def _flat(self, tensor: Tensor) -> Tensor:
        return tensor.flatten(0, self.flattened_axes - 1)

    def _flat_size(self) -> int:
        return product(self._padded_shape()[: self.flattened_axes])

    def _unflattened(self, result: Tensor) -> Tensor:
        padded = result.view(self._padded_shape()[: self.flattened_axes] + list(result.shape[1:]))
        return (
            padded.narrow(self.dim, 0, self.size).contiguous() if self.spare_groups > 0 else padded
        )

    def reduce(self, reduce: str, src: Tensor) -> Tensor:
        if self.flattened_axes == 0:
            return reduce_groups(reduce, src, self.dim, self.size, self.index, self.ptr, self.order)
        flat = reduce_groups(
            reduce, self._flat(src), 0, self._flat_size(), self.index, self.ptr, None
        )
        return (
            flat.view(src.shape)
            if reduce in ["softmax", "log_softmax"]
            else self._unflattened(flat)
        )

    def extremum(self, largest: bool, src: Tensor) -> tuple[Tensor, Tensor]:
        if self.flattened_axes == 0:
            return extremum_of_groups(
                largest, src, self.dim, self.size, self.index, self.ptr, self.order
            )
        flat = self._flat(src)
        out, arg = extremum_of_groups(
            largest, flat, 0, self._flat_size(), self.index, self.ptr, None
        )
        length = self.shape[self.dim]
        step = product(self.shape[self.dim + 1 : self.flattened_axes])
        position = arg.div(max(step, 1), rounding_mode="floor") % max(length, 1)
        return self._unflattened(out), self._unflattened(
            position.masked_fill(arg == flat.size(0), length)
        )

    def spread(self, per_group: Tensor) -> Tensor:
        """Gives each member the row of its group, and 0 to those in none."""
        if self.flattened_axes == 0:
            return gather(
                per_group, self.dim, self.shape[self.dim], self.index, self.ptr, self.order
            )
        if self.spare_groups > 0:
            spare = per_group.new_zeros(resized(list(per_group.shape), self.dim, 1))
            per_group = torch.cat([per_group, spare], self.dim)
        leading = self.shape[: self.flattened_axes]
        flat = gather(self._flat(per_group), 0, product(leading), self.index, self.ptr, None)
        return flat.view(leading + list(flat.shape[1:]))

    def varying_shape(self, size: int) -> list[int]:
        """A shape with `size` along `dim`, and 1 wherever the groups are the same throughout."""
        shape = self.shape[: self.flattened_axes] + [1] * (len(self.shape) - self.flattened_axes)
        return resized(shape, self.dim, size)

    def counts(self, device: Device) -> Tensor:
        """The size of each group, in a shape that broadcasts against the result."""
        shape = self.varying_shape(self.shape[self.dim])
        return self.reduce("sum", torch.ones(shape, dtype=torch.int64, device=device))


def _require_integers(index: Tensor, name: str) -> None:
    if index.dtype != torch.int64 and index.dtype != torch.int32:
        raise TypeError(f"{name} has dtype {index.dtype}, but it must be int32 or int64")


def by_index(shape: list[int], index: Tensor, dim: int, size: int | None) -> Grouping:
    _require_integers(index, "index")
    if size is None:
        size = size_covering(index)
    if index.dim() != 1 or index.size(0) != shape[dim]:
        index = _without_repeats(_expanded(index, shape, dim, "index"), dim)
    grouping = Grouping(shape, dim, size)
    if index.dim() > 1:
        grouping.flattened_axes = index.dim()
        index = flatten_index(index, dim, size).view(-1)
    grouping.index = index
    return grouping


def by_ascending_index(shape: list[int], index: Tensor, dim: int, size: int | None) -> Grouping:
    grouping = by_index(shape, index, dim, size)
    flat = grouping.index
    assert flat is not None
    grouping.ptr = ind2ptr(
        flat, grouping._flat_size() if grouping.flattened_axes > 0 else grouping.size
    )
    return grouping


def by_sorted_index(shape: list[int], index: SortedIndex, dim: int, size: int | None) -> Grouping:
    if size is not None and size != index.dim_size:
        raise ValueError(
            f"the result has {size} groups, but the SortedIndex was built for {index.dim_size}"
        )
    grouping = Grouping(shape, dim, index.dim_size)
    grouping.index = index.index
    grouping.ptr = index._ptr
    grouping.order = index._order
    return grouping


def by_pointers(shape: list[int], indptr: Tensor) -> Grouping:
    _require_integers(indptr, "indptr")
    dim = indptr.dim() - 1
    if indptr.size(dim) == 0:
        indptr = indptr.new_zeros(resized(list(indptr.shape), dim, 1))
    grouping = Grouping(shape, dim, indptr.size(dim) - 1)
    if dim > 0:
        batched = resized(shape[: dim + 1], dim, indptr.size(dim))
        indptr = _without_repeats(_expanded(indptr, batched, dim, "indptr"), dim)
    if indptr.dim() > 1:
        grouping.flattened_axes = indptr.dim()
        grouping.spare_groups = 1
        length, num_batches = shape[dim], product(shape[:dim])
        # Each batch is checked against its own length, which spaces the batches one too far apart.
        offsets = flatten_index(indptr, dim, length + 1).view(num_batches, indptr.size(dim))
        offsets = offsets - torch.arange(num_batches, device=indptr.device).unsqueeze(1)
        indptr = torch.cat([offsets.view(-1), offsets.new_full((1,), num_batches * length)])
    grouping.ptr = indptr
    return grouping
