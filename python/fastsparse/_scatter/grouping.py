"""Brings any index or pointer tensor that broadcasts against a source to a shape that kernels take.

An index that varies along `dim` alone is used as it is. Any other numbers its groups across the
axes on which it varies, and those axes of the source are flattened into its first. Where that would
copy the source or leave it no features, a CPU scatters along `dim`, as torch does.
"""

from __future__ import annotations

import torch
from torch import Tensor

from .._ops.along_dim import extremum_along_dim, gather_along_dim, sum_along_dim
from .._ops.gather import gather
from .._ops.indices import flatten_index, ind2ptr
from .._ops.reductions import extremum_of_groups, reduce_groups
from .._runtime.arguments import size_covering
from .._runtime.modes import is_recording
from .._runtime.torchscript import Device
from .broadcasting import aligned, only_along, varying_axes
from .sorted_index import SortedIndex


def product(sizes: list[int]) -> int:
    total = 1
    for size in sizes:
        total = total * size
    return total


def resized(shape: list[int], dim: int, size: int) -> list[int]:
    return shape[:dim] + [size] + shape[dim + 1 :]  # noqa: RUF005 - TorchScript cannot unpack


def _widened(src: Tensor) -> Tensor:
    """In a dtype that the kernels along a dim take."""
    if src.dtype == torch.float32 or src.dtype == torch.float64:
        return src
    return src.float() if src.is_floating_point() else src.long()


class Grouping:
    """The members, shaped `shape`, fall into `size` groups along `dim`."""

    def __init__(self, shape: list[int], dim: int, size: int) -> None:
        self.shape = shape
        self.dim = dim
        self.size = size
        self.index = torch.jit.annotate(Tensor | None, None)
        self.ptr = torch.jit.annotate(Tensor | None, None)
        self.order = torch.jit.annotate(Tensor | None, None)
        # Those along which the groups differ. If `dim` is not the only one, they are flattened.
        self.axes = [dim]
        # The index with the rank of the members, if they are best scattered along `dim`.
        self.aligned_index = torch.jit.annotate(Tensor | None, None)
        # Flattened pointers have one more group per batch: what lies between it and the next.
        self.spare_groups = 0

    def result_shape(self) -> list[int]:
        return resized(self.shape, self.dim, self.size)

    def on_axes(self, shape: list[int]) -> list[int]:
        return [shape[axis] for axis in self.axes]

    def _padded_sizes(self) -> list[int]:
        return self.on_axes(resized(self.shape, self.dim, self.size + self.spare_groups))

    def _flat(self, tensor: Tensor) -> Tensor:
        count = len(self.axes)
        return tensor.movedim(self.axes, list(range(count))).flatten(0, count - 1)

    def _unflattened(self, flat: Tensor, sizes: list[int]) -> Tensor:
        tensor = flat.view(sizes + list(flat.shape[1:]))
        return tensor.movedim(list(range(len(sizes))), self.axes)

    def _per_group(self, flat: Tensor) -> Tensor:
        padded = self._unflattened(flat, self._padded_sizes())
        result = padded.narrow(self.dim, 0, self.size) if self.spare_groups > 0 else padded
        return result.contiguous()

    def _per_member(self, flat: Tensor) -> Tensor:
        return self._unflattened(flat, self.on_axes(self.shape)).contiguous()

    def flat_size(self) -> int:
        return product(self._padded_sizes())

    def flatten(self, index: Tensor) -> Tensor:
        """Numbers the groups across `axes`, given an index of the rank of the members."""
        index = only_along(self.axes, index, self.shape).view(self.on_axes(self.shape))
        if len(self.axes) == 1:
            return index
        return flatten_index(index, self.axes.index(self.dim), self.size).view(-1)

    def _index(self) -> Tensor | None:
        slots = self.aligned_index
        if self.index is None and slots is not None:
            self.index = self.flatten(slots)
        return self.index

    def _counts_along_dim(self, slots: Tensor) -> Tensor:
        index = only_along(self.axes, slots, self.shape)
        ones = torch.ones(1, dtype=torch.int64, device=index.device).expand_as(index)
        return sum_along_dim(ones, self.dim, self.size, index)

    def _mean_along_dim(self, slots: Tensor, src: Tensor) -> Tensor:
        sums = sum_along_dim(_widened(src), self.dim, self.size, slots)
        return sums.div_(self._counts_along_dim(slots).clamp_(min=1).to(sums.dtype)).to(src.dtype)

    def reduce(self, reduce: str, src: Tensor) -> Tensor:
        slots = self.aligned_index
        if slots is not None and slots.dim() == src.dim():  # complex parts have an added axis
            if reduce == "sum":
                return sum_along_dim(_widened(src), self.dim, self.size, slots).to(src.dtype)
            if reduce in ["mean", "floor_mean"] and src.is_floating_point():
                return self._mean_along_dim(slots, src)
        index = self._index()
        if len(self.axes) == 1:
            return reduce_groups(reduce, src, self.dim, self.size, index, self.ptr, self.order)
        flat = reduce_groups(reduce, self._flat(src), 0, self.flat_size(), index, self.ptr, None)
        is_per_member = reduce in ["softmax", "log_softmax"]
        return self._per_member(flat) if is_per_member else self._per_group(flat)

    def extremum(self, largest: bool, src: Tensor) -> tuple[Tensor, Tensor]:
        slots = self.aligned_index
        if slots is not None and not src.is_complex():
            out, arg = extremum_along_dim(_widened(src), self.dim, self.size, slots, largest)
            return out.to(src.dtype), arg
        index = self._index()
        if len(self.axes) == 1:
            return extremum_of_groups(
                largest, src, self.dim, self.size, index, self.ptr, self.order
            )
        flat = self._flat(src)
        out, arg = extremum_of_groups(largest, flat, 0, self.flat_size(), index, self.ptr, None)
        length, sizes = self.shape[self.dim], self.on_axes(self.shape)
        steps = torch.arange(length + 1, device=src.device)
        along = steps[:-1].view(resized([1] * len(sizes), self.axes.index(self.dim), length))
        positions = torch.cat([along.expand(sizes).reshape(-1), steps[-1:]])
        position = positions.index_select(0, arg.view(-1)).view_as(arg)  # `arg` is the kernel's own
        return self._per_group(out), self._per_group(position)

    def spread(self, per_group: Tensor) -> Tensor:
        """Gives each member the row of its group, and 0 to those in none."""
        slots, length = self.aligned_index, self.shape[self.dim]
        if slots is not None and not per_group.is_complex():
            return gather_along_dim(_widened(per_group), self.dim, length, slots).to(
                per_group.dtype
            )
        index = self._index()
        if len(self.axes) == 1:
            return gather(per_group, self.dim, length, index, self.ptr, self.order)
        if self.spare_groups > 0:
            spare = per_group.new_zeros(resized(list(per_group.shape), self.dim, 1))
            per_group = torch.cat([per_group, spare], self.dim)
        length = product(self.on_axes(self.shape))
        return self._per_member(gather(self._flat(per_group), 0, length, index, self.ptr, None))

    def varying_shape(self, size: int) -> list[int]:
        """A shape with `size` along `dim`, and 1 wherever the groups are the same throughout."""
        shape = [1] * len(self.shape)
        for axis in self.axes:
            shape[axis] = size if axis == self.dim else self.shape[axis]
        return shape

    def counts(self, device: Device) -> Tensor:
        """The size of each group, in a shape that broadcasts against the result."""
        slots = self.aligned_index
        if slots is not None:
            return self._counts_along_dim(slots)
        shape = self.varying_shape(self.shape[self.dim])
        return self.reduce("sum", torch.ones(shape, dtype=torch.int64, device=device))


def _integers(index: Tensor, name: str) -> Tensor:
    if index.dtype == torch.int64 or index.dtype == torch.int32:
        return index
    if index.numel() > 0:  # torch.tensor([]) is float32
        raise TypeError(f"{name} has dtype {index.dtype}, but it must be int32 or int64")
    return index.long()


def _suits_along_dim(index: Tensor, axes: list[int], shape: list[int]) -> bool:
    """A recorded program may be moved to another device."""
    if not index.is_cpu or is_recording():
        return False
    return product(shape[axes[-1] + 1 :]) == 1 or (len(axes) > 1 and axes[-1] >= len(axes))


def by_index(shape: list[int], index: Tensor, dim: int, size: int | None) -> Grouping:
    index = _integers(index, "index")
    grouping = Grouping(shape, dim, size_covering(index) if size is None else size)
    is_last = dim == len(shape) - 1 and dim > 0
    if index.dim() == 1 and index.size(0) == shape[dim] and not is_last:
        grouping.index = index
        return grouping
    grouping.axes = varying_axes(index, dim)
    index = aligned(index, shape, dim, "index")
    if _suits_along_dim(index, grouping.axes, shape) and product(shape) > shape[dim]:
        grouping.aligned_index = index
    else:
        grouping.index = grouping.flatten(index)
    return grouping


def by_ascending_index(shape: list[int], index: Tensor, dim: int, size: int | None) -> Grouping:
    grouping = by_index(shape, index, dim, size)
    flat = grouping._index()
    assert flat is not None
    grouping.aligned_index = None
    grouping.ptr = ind2ptr(flat, grouping.flat_size())
    return grouping


def by_sorted_index(shape: list[int], index: SortedIndex, dim: int, size: int | None) -> Grouping:
    if size is not None and size != index.dim_size:
        raise ValueError(
            f"the result has {size} groups, but the SortedIndex was built for {index.dim_size}"
        )
    grouping = Grouping(shape, dim, index.dim_size)
    grouping.index = index._index
    grouping.ptr = index._ptr
    grouping.order = index._order
    return grouping


def by_pointers(shape: list[int], indptr: Tensor) -> Grouping:
    indptr = _integers(indptr, "indptr")
    dim = indptr.dim() - 1
    if indptr.size(dim) == 0:
        indptr = indptr.new_zeros(resized(list(indptr.shape), dim, 1))
    grouping = Grouping(shape, dim, indptr.size(dim) - 1)
    if dim > 0:
        batched = resized(shape[: dim + 1], dim, indptr.size(dim))
        grouping.axes = varying_axes(indptr, dim)
        indptr = only_along(grouping.axes, aligned(indptr, batched, dim, "indptr"), batched)
        indptr = indptr.view(grouping.on_axes(batched))
    if indptr.dim() > 1:
        grouping.spare_groups = 1
        length, num_batches = shape[dim], product(grouping.on_axes(shape)[:-1])
        # Each batch is checked against its own length, which spaces the batches one too far apart.
        offsets = flatten_index(indptr, indptr.dim() - 1, length + 1).flatten(0, -2)
        offsets = offsets - torch.arange(num_batches, device=indptr.device).unsqueeze(1)
        indptr = torch.cat([offsets.view(-1), offsets.new_zeros(1) + num_batches * length])
    grouping.ptr = indptr
    return grouping
