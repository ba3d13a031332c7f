"""Names for annotations that TorchScript cannot read when a method spells them out.

There it resolves no dotted name, and no `|` inside brackets.
"""

from typing import Optional

import torch
from torch import Tensor

Device = torch.device
DType = torch.dtype
IndicesAndValue = tuple[Tensor, Tensor, Optional[Tensor]]  # noqa: UP045
