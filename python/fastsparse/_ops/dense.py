"""The dense form of a matrix on a CPU. Of the entries that share a cell, only the last counts."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .registration.derivatives import Arguments, Gradients, differentiable, primals, save
from .registration.library import fake


class _ToDense:
    def setup_context(self, ctx: Any, inputs: Arguments, output: Tensor) -> None:
        rowptr, col, _, ctx.num_cols = inputs
        save(ctx, rowptr, col)

    def backward(self, ctx: Any, grad: Tensor) -> Gradients:
        rowptr, col = ctx.saved_tensors
        return None, None, sparse_mask(rowptr, col, grad)

    def jvp(self, ctx: Any, *tangents: Any) -> Tensor:
        rowptr, col = primals(ctx)
        return csr_to_dense(rowptr, col, tangents[2], ctx.num_cols)


@differentiable("_csr_to_dense", ["value"], _ToDense())
def csr_to_dense(rowptr: Tensor, col: Tensor, value: Tensor, num_cols: int) -> Tensor:
    return torch.ops.fastsparse._csr_to_dense(rowptr, col, value, num_cols)


@fake("_csr_to_dense")
def _fake_to_dense(rowptr: Tensor, col: Tensor, value: Tensor, num_cols: int) -> Tensor:
    return value.new_empty(rowptr.numel() - 1, num_cols, *value.shape[1:])


class _SparseMask:
    def setup_context(self, ctx: Any, inputs: Arguments, output: Tensor) -> None:
        rowptr, col, dense = inputs
        ctx.num_cols = dense.size(1)
        save(ctx, rowptr, col)

    def backward(self, ctx: Any, grad: Tensor) -> Gradients:
        rowptr, col = ctx.saved_tensors
        return None, None, csr_to_dense(rowptr, col, grad, ctx.num_cols)

    def jvp(self, ctx: Any, *tangents: Any) -> Tensor:
        rowptr, col = primals(ctx)
        return sparse_mask(rowptr, col, tangents[2])


@differentiable("_sparse_mask", ["dense"], _SparseMask())
def sparse_mask(rowptr: Tensor, col: Tensor, dense: Tensor) -> Tensor:
    return torch.ops.fastsparse._sparse_mask(rowptr, col, dense)


@fake("_sparse_mask")
def _fake_sparse_mask(rowptr: Tensor, col: Tensor, dense: Tensor) -> Tensor:
    return dense.new_empty(col.numel(), *dense.shape[2:])
