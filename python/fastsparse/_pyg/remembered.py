"""Keeps what is derived from a caller's indices for as long as their memory lives.

The memory only says where to look. No version counter sees an edit through NumPy or `.data`, so an
entry serves only after the indices have been compared with its copy of them.
"""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from .._ops.by_contents import same_indices

_Value = TypeVar("_Value")


class _Recent:
    """The last few values. One tensor can have countless slices, and one graph countless sizes.

    The table is replaced and never edited. So threads need no lock, which a fork could find held.
    """

    _CAPACITY = 12

    def __init__(self) -> None:
        self._values: dict[Hashable, Any] = {}

    def get(
        self, key: Hashable, compute: Callable[[], _Value], holds: Callable[[_Value], bool] | None
    ) -> _Value:
        value = self._values.get(key)
        if value is None or (holds is not None and not holds(value)):
            with torch.inference_mode(False):  # training may use it later
                value = compute()
            others = [item for item in self._values.items() if item[0] != key]
            self._values = dict([*others[1 - self._CAPACITY :], (key, value)])
        return value


class IndexCopy:
    """A private copy of an index tensor, in int32 where that fits."""

    def __init__(self, index: Tensor) -> None:
        rows = index.unbind() if index.dim() > 1 else [index]
        ranges = [(0, -1)] * len(rows)
        if index.numel() > 0:
            ranges = [(int(low), int(high)) for low, high in map(torch.aminmax, rows)]
        # The least size of an axis that each row can index. None can take a negative index.
        self.extents = [high + 1 if low >= 0 else 1 << 63 for low, high in ranges]
        dtype = torch.int32 if max(*self.extents, index.numel()) < 1 << 30 else torch.int64
        self.tensor = index.to(dtype, copy=True, memory_format=torch.contiguous_format)

    def equals(self, index: Tensor) -> bool:
        return same_indices(index, self.tensor)


class Remembered:
    """Copies of some indices, and what is derived from them, which must not hold the originals."""

    def __init__(self, indices: tuple[Tensor, ...]) -> None:
        self.copies = [IndexCopy(index) for index in indices]
        self._derived = _Recent()

    def derived(
        self,
        key: Hashable,
        compute: Callable[[], _Value],
        holds: Callable[[_Value], bool] | None = None,
    ) -> _Value:
        """`holds` tells whether an earlier value is still right, if `key` does not."""
        return self._derived.get(key, compute, holds)


_BY_MEMORY: WeakKeyDictionary[torch.UntypedStorage, _Recent] = WeakKeyDictionary()


def remember(*indices: Tensor) -> Remembered:
    """For int32 or int64 tensors, of which the first decides the lifetime."""
    first = indices[0]
    memory = first.untyped_storage()
    views = _BY_MEMORY.get(memory) or _BY_MEMORY.setdefault(memory, _Recent())
    # Each stream has its own entry, and so never reads what another is still writing.
    stream = torch.cuda.current_stream(first.device) if first.is_cuda else None
    return views.get(
        (first.storage_offset(), first.shape, first.stride(), len(indices), stream),
        lambda: Remembered(indices),
        lambda known: all(map(IndexCopy.equals, known.copies, indices)),
    )


def forget_all() -> None:
    _BY_MEMORY.clear()
