"""Keeps values that stay the same from step to step in the order of a permutation.

On a CPU, fetching each value through the permutation can cost more than the product itself. Users
edit values in ways that no version counter sees, so what is kept serves only after a copy of its
source has been compared with the values, bit for bit. That is one sequential pass.
"""

from collections.abc import Hashable

import torch
from torch import Tensor

from .compare import same_bits, sketch

# Fewer values stay in the processor's cache, where the permutation costs less than the comparison.
_LEAST_ENTRIES = 1 << 15
_MOST_KEPT = 4


class ReorderedValues:
    """The lists are replaced and never edited, so threads need no lock."""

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
