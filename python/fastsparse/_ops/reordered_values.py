"""Keeps values that stay the same from step to step in the order of the transpose.

On a CPU, fetching each value through the permutation can cost more than the product itself. Users
edit values in ways that no version counter sees, so what is kept serves only after a copy of its
source has been compared with the values, bit for bit. That is one sequential pass.
"""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from .. import _torch_private as private
from . import calls

# Fewer values stay in the cache, where the permutation costs less than another operator call.
_LEAST_ENTRIES = 1 << 15


class _Kept(NamedTuple):
    source: Tensor
    reordered: Tensor


def _same_bits(a: Tensor, b: Tensor) -> bool:
    return torch.ops.fastsparse._same_bits.default(a, b)


class ReorderedValues:
    """For one permutation. Whatever is kept for some values dies with them."""

    def __init__(self, order: Tensor) -> None:
        self._order = order
        # Either the result, or the address and version at which the values were last seen.
        self._known: WeakKeyDictionary[torch.UntypedStorage, _Kept | tuple[int, int]] = (
            WeakKeyDictionary()
        )

    def of(self, value: Tensor) -> Tensor | None:
        """`value[order]`, or None unless these values have come before and take no gradient."""
        if value.numel() < _LEAST_ENTRIES or value.shape != self._order.shape:
            return None
        if value.requires_grad or not value.is_cpu:
            return None
        key = value.untyped_storage()
        known = self._known.get(key)
        if isinstance(known, _Kept) and _same_bits(value, known.source):
            return known.reordered
        sighting = (value.data_ptr(), private.version_of(value))
        if isinstance(known, _Kept) or known != sighting:
            self._known[key] = sighting
            return None
        source = value.clone()
        reordered = calls.take(source, self._order)
        # A symmetric matrix needs only one copy.
        self._known[key] = _Kept(reordered if _same_bits(source, reordered) else source, reordered)
        return reordered
