"""The fake kernel and derivatives of fused attention.

An ordinary gradient is one fused call. One that may itself be differentiated, and every tangent,
is put together from the unfused operators, whose intermediates are entries x heads.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import _torch_private as private
from .._errors import with_typed_errors
from . import calls
from .derivatives import Derivative, differentiable
from .groups import Groups
from .library import fake, python_operator
from .shapes import widened
from .transpose import cached_transpose

Gradients = tuple[Tensor, Tensor, Tensor]  # of q, k and v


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
    seed: Tensor | None
    cache: Tensor | None


@fake("attention")
def _fake_attention(
    rowptr: Tensor, col: Tensor, q: Tensor, k: Tensor, v: Tensor, *_: object, **__: object
) -> tuple[Tensor, Tensor]:
    out = v.new_empty(q.size(0), v.size(1), v.size(2))
    return out, widened(v.new_empty(q.size(0), v.size(1), 2))


@fake("_dropout_factors")
def _fake_factors(
    seed: Tensor, dropout: float, num_entries: int, num_heads: int, float64: bool
) -> Tensor:
    return seed.new_empty(num_entries, num_heads, dtype=torch.float64 if float64 else torch.float32)


@python_operator(
    "_attention_backward(Tensor grad, Tensor out, Tensor statistics, Tensor rowptr, Tensor col,"
    " Tensor q, Tensor k, Tensor v, bool additive, float factor, float dropout, Tensor? seed,"
    " Tensor? cache) -> (Tensor, Tensor, Tensor)"
)
def _attention_backward(grad: Tensor, out: Tensor, statistics: Tensor, *rest: Any) -> Gradients:
    inputs = _Inputs(*rest)
    transpose = cached_transpose(inputs.rowptr, inputs.col, inputs.v.size(0), inputs.cache)
    return torch.ops.fastsparse._attention_gradients.default(
        *transpose, grad, out, statistics, *inputs[:-1]
    )


@fake("_attention_backward")
def _fake_backward(grad: Tensor, out: Tensor, statistics: Tensor, *rest: Any) -> Gradients:
    q, k, v = _Inputs(*rest)[2:5]
    return q.new_empty(q.shape), k.new_empty(k.shape), v.new_empty(v.shape)


class _Unfused:
    """The weights of every entry and head, in float32 at least, and the maps around them."""

    def __init__(self, inputs: _Inputs) -> None:
        self.inputs = inputs
        self.q, self.k, self.v = map(widened, (inputs.q, inputs.k, inputs.v))
        shape = torch.Size([inputs.col.numel(), self.v.size(1)])
        self.rows = Groups(0, self.q.size(0), None, inputs.rowptr, None, shape)
        self.columns = Groups(0, self.k.size(0), inputs.col, None, None, shape)
        self.slopes: Tensor | float = inputs.factor
        if inputs.additive:
            logits = self.rows.spread(self.q) + self.columns.spread(self.k)
            self.slopes = torch.ones_like(logits).where(logits > 0, inputs.factor)
        else:
            logits = self.dots(self.q, self.k)
        self.weights = self.rows.reduce("softmax", logits * self.slopes)
        self.factors: Tensor | float = 1.0
        if inputs.seed is not None:
            self.factors = torch.ops.fastsparse._dropout_factors(
                inputs.seed, inputs.dropout, *shape, self.v.dtype == torch.float64
            )

    def dots(self, of_rows: Tensor, of_columns: Tensor) -> Tensor:
        rowptr, col, *_, cache = self.inputs
        return calls.sddmm(rowptr, col, of_rows, of_columns, True, cache)

    def row_sums(self, weights: Tensor, x: Tensor) -> Tensor:
        rowptr, col, *_, cache = self.inputs
        return calls.spmm_sum(rowptr, col, weights, x, cache)

    def column_sums(self, weights: Tensor, x: Tensor) -> Tensor:
        rowptr, col, *_, cache = self.inputs
        return calls.spmm_transposed(rowptr, col, weights, x, self.columns.size, cache)

    def through_softmax(self, vector: Tensor) -> Tensor:
        """Applies its Jacobian, which is symmetric."""
        return self.weights * (vector - self.rows.total(self.weights * vector))

    def gradients(self, grad: Tensor) -> Gradients:
        of_logits = self.through_softmax(self.dots(grad, self.v) * self.factors) * self.slopes
        of_v = self.column_sums(self.weights * self.factors, grad)
        if self.inputs.additive:
            return self.rows.reduce("sum", of_logits), self.columns.reduce("sum", of_logits), of_v
        return self.row_sums(of_logits, self.k), self.column_sums(of_logits, self.q), of_v

    def tangent(self, of_logits: Tensor) -> Tensor:
        of_weights = self.through_softmax(of_logits * self.slopes)
        return self.row_sums(of_weights * self.factors, self.v).to(self.inputs.v.dtype)


@with_typed_errors
def _gradients(grad: Tensor, inputs: _Inputs, result: Tensor, statistics: Tensor) -> Gradients:
    if torch.is_grad_enabled() or private.in_forward_ad() or private.in_func_transform():
        q, k, v = _Unfused(inputs).gradients(widened(grad))
        return q.to(inputs.q.dtype), k.to(inputs.k.dtype), v.to(inputs.v.dtype)
    return torch.ops.fastsparse._attention_backward(grad, result, statistics, *inputs)


def _tangent_in_q(tangent: Tensor, inputs: _Inputs) -> Tensor:
    unfused = _Unfused(inputs)
    if inputs.additive:
        return unfused.tangent(unfused.rows.spread(tangent))
    return unfused.tangent(unfused.dots(widened(tangent), unfused.k))


def _tangent_in_k(tangent: Tensor, inputs: _Inputs) -> Tensor:
    unfused = _Unfused(inputs)
    if inputs.additive:
        return unfused.tangent(unfused.columns.spread(tangent))
    return unfused.tangent(unfused.dots(unfused.q, widened(tangent)))


differentiable(
    "attention",
    {
        "q": Derivative(_gradients, _tangent_in_q, part=0),
        "k": Derivative(_gradients, _tangent_in_k, part=1),
        "v": Derivative(_gradients, part=2),
    },
    outputs=("result", "statistics"),
)
