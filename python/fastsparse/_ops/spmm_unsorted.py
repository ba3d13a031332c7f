"""Sparse times dense, for entries in any order that are used once."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .gather import scatter_sum, take
from .registration.derivatives import (
    Arguments,
    Gradients,
    differentiable,
    needs_derivative,
    primals,
    save,
    total,
)
from .registration.library import fake
from .shapes import node_axis
from .sort import group_index
from .spmm import batch_of_x, empty_product, sddmm


class _Unsorted:
    def setup_context(self, ctx: Any, inputs: Arguments, output: Tensor) -> None:
        row, col, value, x, ctx.num_rows = inputs
        needs = needs_derivative(ctx)
        save(ctx, row, col, value if needs[3] else None, x if needs[2] else None)
        ctx.num_cols = x.size(node_axis(x.dim(), False))

    def backward(self, ctx: Any, grad: Tensor) -> Gradients:
        row, col, value, x = ctx.saved_tensors
        of_value = of_x = None
        if ctx.needs_input_grad[2]:
            rowptr, order = group_index(row, ctx.num_rows)
            by_row = sddmm(rowptr, take(col, order), grad, x, False, None)
            of_value = scatter_sum(by_row, 0, col.numel(), order, None, None)
        if ctx.needs_input_grad[3]:
            of_x = spmm_unsorted(col, row, value, grad, ctx.num_cols)
        return None, None, of_value, of_x

    def jvp(self, ctx: Any, *tangents: Tensor | None) -> Tensor:
        row, col, value, x = primals(ctx)
        of_value, of_x = tangents[2:4]
        return total(
            None if of_value is None else spmm_unsorted(row, col, of_value, x, ctx.num_rows),
            None if of_x is None else spmm_unsorted(row, col, value, of_x, ctx.num_rows),
        )


@differentiable("_spmm_unsorted", ["value", "x"], _Unsorted(), batch_of_x)
def spmm_unsorted(row: Tensor, col: Tensor, value: Tensor, x: Tensor, num_rows: int) -> Tensor:
    return torch.ops.fastsparse._spmm_unsorted(row, col, value, x, num_rows)


@fake("_spmm_unsorted")
def _fake(row: Tensor, col: Tensor, value: Tensor, x: Tensor, num_rows: int) -> Tensor:
    return empty_product(value, x, num_rows)
