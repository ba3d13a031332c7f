"""Fused attention.

An ordinary gradient is one fused call. One that may itself be differentiated, and every tangent,
is put together from the unfused operators, whose intermediates are entries x heads.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._runtime.torch_private import in_func_transform
from .cache import Cache
from .groups import Groups
from .registration.derivatives import (
    Arguments,
    Gradients,
    call_with_cache,
    differentiable,
    may_be_differentiated,
    primals,
    save,
    total,
)
from .registration.library import fake, python_operator
from .registration.recording import calls_operators
from .shapes import widened
from .softmax import scatter_softmax
from .spmm import sddmm, spmm_sum, spmm_transposed
from .transposes import transpose_of

_OfQKV = tuple[Tensor, Tensor, Tensor]


class _Inputs(NamedTuple):
    """The operator's arguments."""

    rowptr: Tensor
    col: Tensor
    q: Tensor
    k: Tensor
    v: Tensor
    additive: bool
    factor: float
    dropout: float
    seed: Tensor | None  # or, if it is bool, the mask (entries, heads)
    cache: Cache


@python_operator(
    "_attention_backward(Tensor grad, Tensor out, Tensor statistics, Tensor rowptr, Tensor col,"
    " Tensor q, Tensor k, Tensor v, bool additive, float factor, float dropout, Tensor? seed,"
    " Tensor? cache) -> (Tensor, Tensor, Tensor)"
)
def _backward_kernel(grad: Tensor, out: Tensor, statistics: Tensor, *rest: Any) -> _OfQKV:
    inputs = _Inputs(*rest)
    transpose = transpose_of(inputs.rowptr, inputs.col, inputs.v.size(0), inputs.cache)
    return torch.ops.fastsparse._attention_gradients.default(
        *transpose.indices, grad, out, statistics, *inputs[:-1]
    )


@fake("_attention_backward")
def _fake_backward(grad: Tensor, out: Tensor, statistics: Tensor, *rest: Any) -> _OfQKV:
    q, k, v = _Inputs(*rest)[2:5]
    return q.new_empty(q.shape), k.new_empty(k.shape), v.new_empty(v.shape)


@calls_operators
def _fused_gradients(grad: Tensor, out: Tensor, statistics: Tensor, inputs: _Inputs) -> _OfQKV:
    operator = torch.ops.fastsparse._attention_backward
    if grad.is_meta:
        return _fake_backward(grad, out, statistics, *inputs)
    return call_with_cache(operator, _backward_kernel, grad, out, statistics, *inputs)


@fake("_dropout_factors")
def _fake_factors(
    seed: Tensor, dropout: float, num_entries: int, num_heads: int, float64: bool
) -> Tensor:
    return seed.new_empty(num_entries, num_heads, dtype=torch.float64 if float64 else torch.float32)


class _Unfused:
    """The weights of every entry and head, in float32 at least, and the maps around them."""

    def __init__(self, inputs: _Inputs) -> None:
        self.inputs = inputs
        self.q, self.k, self.v = map(widened, (inputs.q, inputs.k, inputs.v))
        nnz = inputs.col.numel()
        self.rows = Groups(0, self.q.size(0), nnz, None, inputs.rowptr, None)
        self.columns = Groups(0, self.k.size(0), nnz, inputs.col, None, None)
        self.slopes: Tensor | float = inputs.factor
        if inputs.additive:
            logits = self.rows.spread(self.q) + self.columns.spread(self.k)
            self.slopes = torch.ones_like(logits).where(logits > 0, inputs.factor)
        else:
            logits = self.dots(self.q, self.k)
        self.weights = self.softmax(logits * self.slopes)
        self.factors: Tensor | float = 1.0
        if inputs.seed is not None:
            self.factors = torch.ops.fastsparse._dropout_factors(
                inputs.seed, inputs.dropout, nnz, self.v.size(1), self.v.dtype == torch.float64
            )

    def softmax(self, scores: Tensor) -> Tensor:
        """As in the kernels, a row whose scores are all minus infinity has the weights 0."""
        is_in_masked_row = self.rows.total((scores != -torch.inf).int()) == 0
        scores = scores.masked_fill(is_in_masked_row, 0)
        return scatter_softmax(scores, *self.rows.arguments, False).masked_fill(is_in_masked_row, 0)

    def dots(self, of_rows: Tensor, of_columns: Tensor) -> Tensor:
        rowptr, col, *_, cache = self.inputs
        return sddmm(rowptr, col, of_rows, of_columns, True, cache)

    def row_sums(self, weights: Tensor, x: Tensor) -> Tensor:
        rowptr, col, *_, cache = self.inputs
        return spmm_sum(rowptr, col, weights, x, cache)

    def column_sums(self, weights: Tensor, x: Tensor) -> Tensor:
        rowptr, col, *_, cache = self.inputs
        return spmm_transposed(rowptr, col, weights, x, self.columns.size, cache)

    def through_softmax(self, vector: Tensor) -> Tensor:
        """Applies its Jacobian, which is symmetric."""
        return self.weights * (vector - self.rows.total(self.weights * vector))

    def gradients(self, grad: Tensor) -> _OfQKV:
        of_logits = self.through_softmax(self.dots(grad, self.v) * self.factors) * self.slopes
        of_v = self.column_sums(self.weights * self.factors, grad)
        if self.inputs.additive:
            return self.rows.sum(of_logits), self.columns.sum(of_logits), of_v
        return self.row_sums(of_logits, self.k), self.column_sums(of_logits, self.q), of_v

    def tangent(self, of_q: Tensor | None, of_k: Tensor | None, of_v: Tensor | None) -> Tensor:
        by_v = None if of_v is None else self.row_sums(self.weights * self.factors, of_v)
        if of_q is None and of_k is None:
            return total(by_v)
        if self.inputs.additive:
            by_q = None if of_q is None else self.rows.spread(of_q)
            by_k = None if of_k is None else self.columns.spread(of_k)
        else:
            by_q = None if of_q is None else self.dots(of_q, self.k)
            by_k = None if of_k is None else self.dots(self.q, of_k)
        of_weights = self.through_softmax(total(by_q, by_k) * self.slopes)
        return total(by_v, self.row_sums(of_weights * self.factors, self.v))


class _Attention:
    def setup_context(self, ctx: Any, inputs: Arguments, output: tuple[Tensor, Tensor]) -> None:
        rowptr, col, q, k, v, *ctx.options, seed, ctx.cache = inputs
        save(ctx, rowptr, col, q, k, v, seed, *output)

    def backward(self, ctx: Any, grad: Tensor) -> Gradients:
        *operands, seed, out, statistics = ctx.saved_tensors
        inputs = _Inputs._make([*operands, *ctx.options, seed, ctx.cache])
        if not (may_be_differentiated() or in_func_transform()):
            return None, None, *_fused_gradients(grad, out, statistics, inputs)
        q, k, v = _Unfused(inputs).gradients(widened(grad))
        return None, None, q.to(inputs.q.dtype), k.to(inputs.k.dtype), v.to(inputs.v.dtype)

    def jvp(self, ctx: Any, *tangents: Tensor | None) -> Tensor:
        *operands, seed, _, _ = primals(ctx)
        inputs = _Inputs._make([*operands, *ctx.options, seed, ctx.cache])
        wide = (None if tangent is None else widened(tangent) for tangent in tangents[2:5])
        return _Unfused(inputs).tangent(*wide).to(inputs.v.dtype)


@differentiable("attention", ["q", "k", "v"], _Attention())
def attention(
    rowptr: Tensor,
    col: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    additive: bool,
    factor: float,
    dropout: float = 0.0,
    seed: Tensor | None = None,
    cache: Cache = None,
) -> tuple[Tensor, Tensor]:
    return torch.ops.fastsparse.attention(
        rowptr, col, q, k, v, additive, factor, dropout, seed, cache
    )


@fake("attention")
def _fake_attention(
    rowptr: Tensor, col: Tensor, q: Tensor, k: Tensor, v: Tensor, *_: object, **__: object
) -> tuple[Tensor, Tensor]:
    out = v.new_empty(q.size(0), v.size(1), v.size(2))
    return out, widened(v.new_empty(q.size(0), v.size(1), 2))
