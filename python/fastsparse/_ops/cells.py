"""The dense form of a matrix on a CPU. Of the entries that share a cell, only the last counts."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .derivatives import Arguments, Gradients, differentiable, primals, save
from .library import fake


class _ToCells:
    def setup_context(self, ctx: Any, inputs: Arguments, output: Tensor) -> None:
        rowptr, col, _, ctx.num_cols = inputs
        save(ctx, rowptr, col)

    def backward(self, ctx: Any, grad: Tensor) -> Gradients:
        rowptr, col = ctx.saved_tensors
        return None, None, from_cells(rowptr, col, grad)

    def jvp(self, ctx: Any, *tangents: Any) -> Tensor:
        rowptr, col = primals(ctx)
        return to_cells(rowptr, col, tangents[2], ctx.num_cols)


@differentiable("_to_cells", ["value"], _ToCells())
def to_cells(rowptr: Tensor, col: Tensor, value: Tensor, num_cols: int) -> Tensor:
    return torch.ops.fastsparse._to_cells(rowptr, col, value, num_cols)


@fake("_to_cells")
def _fake_to_cells(rowptr: Tensor, col: Tensor, value: Tensor, num_cols: int) -> Tensor:
    return value.new_empty(rowptr.numel() - 1, num_cols, *value.shape[1:])


class _FromCells:
    def setup_context(self, ctx: Any, inputs: Arguments, output: Tensor) -> None:
        rowptr, col, dense = inputs
        ctx.num_cols = dense.size(1)
        save(ctx, rowptr, col)

    def backward(self, ctx: Any, grad: Tensor) -> Gradients:
        rowptr, col = ctx.saved_tensors
        return None, None, to_cells(rowptr, col, grad, ctx.num_cols)

    def jvp(self, ctx: Any, *tangents: Any) -> Tensor:
        rowptr, col = primals(ctx)
        return from_cells(rowptr, col, tangents[2])


@differentiable("_from_cells", ["dense"], _FromCells())
def from_cells(rowptr: Tensor, col: Tensor, dense: Tensor) -> Tensor:
    return torch.ops.fastsparse._from_cells(rowptr, col, dense)


@fake("_from_cells")
def _fake_from_cells(rowptr: Tensor, col: Tensor, dense: Tensor) -> Tensor:
    return dense.new_empty(col.numel(), *dense.shape[2:])
