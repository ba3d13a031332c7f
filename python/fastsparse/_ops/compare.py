"""Comparisons of contents, which come before anything that was derived from a tensor is reused."""

from collections.abc import Hashable

import torch
from torch import Tensor

from .._runtime.errors import with_typed_errors
from .._runtime.torch_private import bare, is_same_memory

_SAMPLES = 32
_same_indices = bare(torch.ops.fastsparse._same_indices.default)

# For CPU tensors.
same_bits = bare(torch.ops.fastsparse._same_bits.default)
# Queues the comparison on a GPU, which reports a difference as it does a bad index.
require_unedited = with_typed_errors(torch.ops.fastsparse._require_unedited.default)


def same_indices(a: Tensor, b: Tensor) -> bool:
    """Whatever their dtypes. On a GPU it waits for the answer."""
    return (is_same_memory(a, b) or _same_indices(a, b)) if a.is_cpu else torch.equal(a, b)


def sketch(vector: Tensor) -> Hashable:
    """Equal for equal vectors, and seldom for others. It only says what is worth comparing."""
    length = vector.numel()
    return vector.device, length, *vector[:: length // _SAMPLES + 1].tolist()
