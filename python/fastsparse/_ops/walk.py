"""The random walk operators, and the seed that every sampler is given."""

from typing import Any

import torch
from torch import Tensor

from .registration.library import fake
from .registration.recording import calls_operators


def draw_seed(like: Tensor) -> Tensor:
    """One draw from torch's generator for that device, which `torch.manual_seed` thus controls."""
    return torch.randint(0, 1 << 62, [1], device=like.device)


@calls_operators
def random_walk(rowptr: Tensor, col: Tensor, num_cols: int, start: Tensor, length: int) -> Tensor:
    return torch.ops.fastsparse._random_walk(rowptr, col, num_cols, start, length, draw_seed(col))


@fake("_random_walk")
def _fake_walk(
    rowptr: Tensor, col: Tensor, num_cols: int, start: Tensor, length: int, seed: Tensor
) -> Tensor:
    return seed.new_empty(start.numel(), length + 1)


@calls_operators
def biased_walk(
    rowptr: Tensor,
    col: Tensor,
    num_cols: int,
    start: Tensor,
    length: int,
    p: float,
    q: float,
    columns_ascend: bool,
    wants_entries: bool,
) -> tuple[Tensor, Tensor]:
    """The nodes and the entries. Unless `columns_ascend`, long walks find out whether they do."""
    return torch.ops.fastsparse._biased_walk(
        rowptr, col, num_cols, start, length, p, q, columns_ascend, wants_entries, draw_seed(col)
    )


@fake("_biased_walk")
def _fake_biased_walk(
    rowptr: Tensor, col: Tensor, num_cols: int, start: Tensor, length: int, *rest: Any
) -> tuple[Tensor, Tensor]:
    *_, wants_entries, seed = rest
    entries = seed.new_empty(start.numel(), length if wants_entries else 0)
    return seed.new_empty(start.numel(), length + 1), entries
