"""Small tensor helpers that the derivatives share."""

from collections.abc import Sequence

import torch
from torch import Tensor


def resized(shape: Sequence[int], dim: int, size: int) -> list[int]:
    sizes = list(shape)
    sizes[dim] = size
    return sizes


def node_axis(rank: int, heads: bool) -> int:
    """The axis of a dense operand that a product runs over."""
    return 0 if heads or rank < 2 else rank - 2


def along(vector: Tensor, dim: int, rank: int) -> Tensor:
    """Views a vector so that it broadcasts along one axis of a tensor."""
    return vector.view(resized([1] * rank, dim, vector.size(0)))


def with_zero_row(tensor: Tensor, dim: int) -> Tensor:
    """Gives the index one past the end, which marks an empty group, something to point at."""
    return torch.cat([tensor, tensor.new_zeros(resized(tensor.shape, dim, 1))], dim)


def widened(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def averaged(tensor: Tensor, counts: Tensor, dim: int) -> Tensor:
    """Divides in float32 at least, since float16 cannot hold a hub's count."""
    wide = widened(tensor)
    divisor = along(counts.clamp(min=1).to(wide.dtype), dim, tensor.dim())
    return (wide / divisor).to(tensor.dtype)
