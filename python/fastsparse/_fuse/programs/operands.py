"""The tensors that an expression reads, kept as they were when the user's code read them.

A program reads them later than that, and its gradient later again. Most are never edited, so they
are shared by copy-on-write, and copied only if the backward pass reads them.
"""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..._runtime.modes import is_traced
from ..._runtime.torch_private import copy_on_write, is_same_memory
from .expressions import BY_EDGE, WIDE
from .indices import Index


class Layout(NamedTuple):
    """How a tensor stands for a matrix: `axis` gives the rows, or there is one row."""

    shape: tuple[int, ...]
    axis: int | None
    dtype: torch.dtype

    def to_matrix(self, tensor: Tensor) -> Tensor:
        if self.axis is None:
            return tensor.reshape(1, -1)
        rows = tensor.movedim(self.axis, 0) if self.axis > 0 else tensor
        return rows if rows.dim() == 2 else rows.reshape(rows.size(0), rows.shape[1:].numel())

    def from_matrix(self, matrix: Tensor) -> Tensor:
        shape, axis = self.shape, self.axis
        if not axis:
            return matrix.reshape(shape)
        rows = matrix.reshape(shape[axis], *shape[:axis], *shape[axis + 1 :])
        return rows.movedim(0, axis).contiguous()


def as_matrix(flat: Tensor, q: int, r: int, is_transposed: bool) -> Tensor:
    """The (q, r) matrix of a "product", from its operand."""
    return flat.reshape(r, q).t() if is_transposed else flat.reshape(q, r)


def any_tensor(operands: Sequence[Any], indices: Sequence[Tensor]) -> Tensor:
    """One on the device of a program, which may have no index, and may not read every operand."""
    return next(each for each in (*indices, *operands) if each is not None)


class _Sharing:
    """Ends the copy-on-write of a caller's memory, once our last clone of it is gone.

    That copies nothing. torch cannot resize such memory, and other libraries may have its address.
    """

    def __init__(self, memory: torch.UntypedStorage) -> None:
        self._memory = memory

    def __del__(self) -> None:
        self._memory.data_ptr()


_SHARINGS: weakref.WeakValueDictionary[int, _Sharing] = weakref.WeakValueDictionary()


class Readers:
    """Weak references to the nodes of the autograd graph that give an operand a gradient."""

    def __init__(self) -> None:
        self.nodes: list[weakref.ref[Any]] = []


class Operand:
    """What a "load" reads. No one else writes the tensor."""

    # The caller's tensor, if it has no gradient and torch would save it, and so forbid an edit.
    saved_by_torch: Tensor | None = None
    _sharing: _Sharing | None = None
    _source: tuple[weakref.ref[Tensor], Any] | None = None  # with its grad_fn

    def __init__(self, tensor: Tensor, axis: int | None, by: Index | int) -> None:
        self.tensor = tensor
        self.layout = Layout(tuple(tensor.shape), axis, tensor.dtype)
        self.by = by
        self.readers = Readers()

    @staticmethod
    def snapshot(tensor: Tensor, axis: int | None, by: Index | int) -> Operand:
        if axis:  # as the kernel reads it
            rows = tensor.movedim(axis, 0).clone(memory_format=torch.contiguous_format)
            return Operand(rows.movedim(0, axis), axis, by)
        if axis is None or not _can_share(tensor):
            return Operand(tensor.clone(), axis, by)
        operand = Operand(copy_on_write(tensor), axis, by)
        operand._source = weakref.ref(tensor), tensor.grad_fn
        # A copy of features by edge would cost the memory that fusion saves. No one resizes these.
        if by != BY_EDGE or not tensor.requires_grad or isinstance(tensor, torch.nn.Parameter):
            memory = tensor.untyped_storage()
            operand._sharing = _SHARINGS.get(id(memory)) or _Sharing(memory)
            _SHARINGS[id(memory)] = operand._sharing
        return operand

    def holds_edges_of(self, tensor: Tensor) -> bool:
        """Whether it is a snapshot of the tensor as that is now, with a row for each edge."""
        if self._source is None or self.by != BY_EDGE or not self.tensor.requires_grad:
            return False
        source, history = self._source
        is_same = source() is tensor and history is tensor.grad_fn and tensor.requires_grad
        return is_same and is_same_memory(self.tensor, tensor)

    def to_save(self) -> Tensor:
        """The values in a tensor that may outlive the call."""
        if self._sharing is not None:
            original = self.saved_by_torch
            if original is not None and is_same_memory(self.tensor, original):
                return original
            self.tensor = self.tensor.clone(memory_format=torch.contiguous_format)
            self._sharing = None
        return self.tensor

    def __del__(self) -> None:
        del self.tensor  # before the sharing ends


def _can_share(tensor: Tensor) -> bool:
    """A NumPy array writes past copy-on-write, and fixes the size of the memory that it is on."""
    if is_traced() or not tensor.is_cpu or tensor.numel() < WIDE * len(tensor):
        return False
    return tensor.untyped_storage().resizable()


class Intermediate(Operand):
    """A value by edge that the user's code holds, and whose gradient it may yet ask for.

    The tensor has no data, but leads to the value in the autograd graph. A backward pass sends the
    value's gradient there if the value has been materialized by then, and else never stores it.
    """

    def __init__(self, tensor: Tensor, axis: int, holder: object) -> None:
        super().__init__(tensor, axis, BY_EDGE)
        self.holder = weakref.ref(holder)
        self.is_materialized = False
