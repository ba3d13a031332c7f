"""Keeps values that stay the same from step to step in the order of a permutation.

Fetching each value through the permutation can cost more than the product itself. Users edit values
in ways that no version counter sees, so what is kept serves only after a copy of its source has
been compared with the values, bit for bit. That is one sequential pass.
"""

from collections.abc import Hashable
from typing import NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from .._runtime.modes import is_capturing
from .._runtime.streams import Handover
from .._runtime.torch_private import version_of
from .compare import same_bits, sketch

# Fewer values stay in the processor's cache, where the permutation costs less than the comparison.
_LEAST_ENTRIES = 1 << 15
_MOST_KEPT = 4
# On a GPU the comparison takes two launches, and saves a 32-byte sector for each entry. That counts
# only beside rows of x that are hardly wider.
_LEAST_GPU_ENTRIES = 1 << 22
_WIDEST_ROW_BYTES = 64


class ReorderedValues:
    """On a CPU. The lists are replaced and never edited, so threads need no lock."""

    def __init__(self, order: Tensor) -> None:
        self._order = order
        self._pays = order.is_cpu and order.numel() >= _LEAST_ENTRIES
        self._seen_once: list[Hashable] = []
        self._kept: list[tuple[Tensor, Tensor]] = []  # a copy of the values, and their reordering

    def of(self, value: Tensor) -> Tensor | None:
        """`value[order]`, or None unless these values have come before and take no gradient."""
        if not self._pays or value.requires_grad or value.shape != self._order.shape:
            return None
        for source, reordered in self._kept:
            if same_bits(value, source):
                return reordered
        key = sketch(value)
        if key not in self._seen_once:
            self._seen_once = [key, *self._seen_once][:_MOST_KEPT]
            return None
        self._seen_once = [other for other in self._seen_once if other != key]
        with torch.inference_mode(False):
            source = value.clone()
            reordered = torch.ops.fastsparse.gather.default(source, 0, len(source), self._order)
        # A symmetric matrix needs only one copy.
        source = reordered if same_bits(source, reordered) else source
        self._kept = [(source, reordered), *self._kept][:_MOST_KEPT]
        return reordered


class _Seen(NamedTuple):
    state: Hashable
    kept: tuple[Tensor, Handover] | None = None


class ReorderedGpuValues:
    """The host cannot compare without a wait, so the product does, and decides on the device.

    The values' storage and version only say what is worth keeping, and for how long.
    """

    def __init__(self, order: Tensor) -> None:
        self._order = order
        self._pays = order.numel() >= _LEAST_GPU_ENTRIES
        self._seen: WeakKeyDictionary[torch.UntypedStorage, _Seen] = WeakKeyDictionary()

    def of(self, value: Tensor, x: Tensor) -> Tensor | None:
        """(2, E): earlier values and their `[order]`, or None unless these seem to be the same."""
        if not self._pays or value.requires_grad or value.shape != self._order.shape:
            return None
        # A CUDA graph would go on reading what is kept after it has been freed.
        if (x.dim() > 1 and x.size(-1) * x.element_size() > _WIDEST_ROW_BYTES) or is_capturing(x):
            return None
        storage = value.untyped_storage()
        state = version_of(value), value.data_ptr(), value.stride(), value.dtype
        seen = self._seen.get(storage)
        if seen is None or seen.state != state:
            if seen is not None or len(self._seen) < _MOST_KEPT:
                self._seen[storage] = _Seen(state)
            return None
        if seen.kept is None:
            with torch.inference_mode(False):
                reordered = torch.ops.fastsparse.gather.default(value, 0, len(value), self._order)
                copies = torch.stack([value, reordered])
            self._seen[storage] = _Seen(state, (copies, Handover(copies)))
            return copies
        copies, handover = seen.kept
        handover.await_on_current_stream()
        return copies
