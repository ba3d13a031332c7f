"""Finds what was derived from an array by what that array holds.

An operator cannot go by a tensor's identity, storage or version: tracers pool equal constants, vmap
and offloading hooks make views of one storage, and CUDA graphs replay through fixed buffers.
"""

from collections.abc import Hashable
from typing import Generic, TypeVar
from weakref import WeakKeyDictionary, WeakValueDictionary

import torch
from torch import Tensor

from .._runtime.torch_private import bare

_Entry = TypeVar("_Entry")

_SAMPLES = 32
_same_bits = bare(torch.ops.fastsparse._same_bits.default)


def sketch(vector: Tensor) -> Hashable:
    """Equal for equal vectors, and seldom for others."""
    length = vector.numel()
    return vector.device, length, *vector[:: length // _SAMPLES + 1].tolist()


def same_indices(a: Tensor, b: Tensor) -> bool:
    """Whatever their dtypes. On a GPU it waits for the answer."""
    if a.is_cpu:
        return torch.ops.fastsparse._same_indices.default(a, b)
    return torch.equal(a, b)


def same_bits(a: Tensor, b: Tensor) -> bool:
    """For CPU tensors."""
    return _same_bits(a, b)


class ByContents(Generic[_Entry]):
    """Entries under the sketches of their sources. A caller compares the whole source before use.

    An entry lives as long as some tensor's memory holds on to it, and each holds on to one. That
    decides only when it is freed.
    """

    def __init__(self) -> None:
        self._by_sketch: WeakValueDictionary[Hashable, _Entry] = WeakValueDictionary()
        self._by_holder: WeakKeyDictionary[torch.UntypedStorage, _Entry] = WeakKeyDictionary()

    def __len__(self) -> int:
        return len(self._by_sketch)

    def candidate(self, key: Hashable) -> _Entry | None:
        return self._by_sketch.get(key)

    def keep(self, key: Hashable, entry: _Entry, holder: Tensor) -> None:
        self._by_sketch[key] = entry
        self.hold(entry, holder)

    def hold(self, entry: _Entry, holder: Tensor) -> None:
        self._by_holder[holder.untyped_storage()] = entry
