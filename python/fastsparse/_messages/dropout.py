"""torch's own dropout masks, for kernels that apply them."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional


def dropout_mask(
    shape: Sequence[int], p: float, dtype: torch.dtype, device: torch.device
) -> Tensor:
    """True where `F.dropout` would keep an element of such a contiguous tensor.

    It leaves the generator as that call would. On a GPU the draws depend on the dtype.
    """
    if device.type == "cpu" and 0 < p < 1:
        return torch.empty(shape, dtype=torch.bool, device=device).bernoulli_(1 - p)
    return functional.dropout(torch.ones(shape, dtype=dtype, device=device), p) != 0
