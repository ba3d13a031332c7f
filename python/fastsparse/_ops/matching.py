"""The operator that pairs nodes with neighbours."""

from __future__ import annotations

import torch
from torch import Tensor

from .registration.library import fake
from .registration.recording import calls_operators
from .walk import draw_seed


@calls_operators
def matching(rowptr: Tensor, col: Tensor, weight: Tensor | None) -> Tensor:
    wide = None if weight is None else weight.detach().double()
    return torch.ops.fastsparse._matching(rowptr, col, wide, draw_seed(col))


@fake("_matching")
def _fake_matching(rowptr: Tensor, col: Tensor, weight: Tensor | None, seed: Tensor) -> Tensor:
    return seed.new_empty(rowptr.numel() - 1)
