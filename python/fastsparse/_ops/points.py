"""The operators on clouds of points, which are float32 or float64 matrices without a gradient."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .._runtime.arguments import batch_vector
from .registration.library import fake
from .registration.recording import calls_operators


def unknown_size() -> Any:
    """For a fake kernel whose result's size depends on what its arguments hold."""
    return torch.library.get_ctx().new_dynamic_size()


@calls_operators
def neighbors(
    x: Tensor,
    y: Tensor | None,
    batch_x: Tensor | None,
    batch_y: Tensor | None,
    most: int,
    radius: float | None,
    skips_own: bool,
    by_index: bool,
    queries_first: bool,
) -> tuple[Tensor, Tensor]:
    """The pairs (2, E), and pointers to those of each query. `y` defaults to `x`."""
    batch_x, batch_y = batch_vector(batch_x, "batch_x (or batch)"), batch_vector(batch_y, "batch_y")
    return torch.ops.fastsparse._neighbors(
        x, y, batch_x, batch_y, most, radius, skips_own, by_index, queries_first
    )


@fake("_neighbors")
def _fake_neighbors(
    x: Tensor,
    y: Tensor | None,
    batch_x: Tensor | None,
    batch_y: Tensor | None,
    most: int,
    radius: float | None,
    skips_own: bool,
    *_: bool,
) -> tuple[Tensor, Tensor]:
    num_queries = (x if y is None else y).size(0)
    if batch_x is None and batch_y is None and radius is None and (y is None or not skips_own):
        num_pairs = num_queries * torch.sym_min(most, x.size(0) - int(skips_own))
    else:
        num_pairs = unknown_size()
    pointers = x.new_empty(num_queries + 1, dtype=torch.int64)
    return pointers.new_empty(2, num_pairs), pointers


@calls_operators
def nearest(x: Tensor, y: Tensor, batch_x: Tensor | None, batch_y: Tensor | None) -> Tensor:
    batch_x, batch_y = batch_vector(batch_x, "batch_x"), batch_vector(batch_y, "batch_y")
    return torch.ops.fastsparse._nearest(x, y, batch_x, batch_y)[0]


@fake("_nearest")
def _fake_nearest(x: Tensor, *_: Tensor | None) -> Tensor:
    return x.new_empty(2, x.size(0), dtype=torch.int64)


@calls_operators
def periodic_neighbors(
    pos: Tensor,
    cell: Tensor,
    pbc: Tensor,
    batch: Tensor | None,
    most: int,
    radius: float,
    skips_own: bool,
    queries_first: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    """What `neighbors` returns, and the shifts (E, 3)."""
    batch = batch_vector(batch, "batch")
    return torch.ops.fastsparse._periodic_neighbors(
        pos, cell, pbc, batch, most, radius, skips_own, queries_first
    )


@fake("_periodic_neighbors")
def _fake_periodic_neighbors(pos: Tensor, *_: object) -> tuple[Tensor, Tensor, Tensor]:
    num_pairs, pointers = unknown_size(), pos.new_empty(pos.size(0) + 1, dtype=torch.int64)
    shifts = pos.new_empty(num_pairs, 3, dtype=torch.int32)
    return pointers.new_empty(2, num_pairs), pointers, shifts


@calls_operators
def grid_cells(pos: Tensor, size: Tensor, start: Tensor, end: Tensor) -> Tensor:
    return torch.ops.fastsparse._grid_cells(pos, size, start, end)


@fake("_grid_cells")
def _fake_grid_cells(pos: Tensor, *_: Tensor) -> Tensor:
    return pos.new_empty(pos.size(0), dtype=torch.int64)
