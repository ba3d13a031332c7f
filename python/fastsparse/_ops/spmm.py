"""Fake kernels and derivatives of spmm and sddmm, which differentiate into each other."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from . import calls
from .derivatives import Derivative, Values, differentiable
from .formulas import Formula
from .library import fake, python_operator
from .shapes import along, averaged, resized, with_zero_row
from .transpose import cached_transpose_with_values


def node_axis(rank: int, heads: bool) -> int:
    return 0 if heads else max(rank - 2, 0)


def _has_heads(value: Tensor | None) -> bool:
    return value is not None and value.dim() == 2


def _empty_product(value: Tensor | None, x: Tensor, num_rows: int) -> Tensor:
    return x.new_empty(resized(x.shape, node_axis(x.dim(), _has_heads(value)), num_rows))


@python_operator(
    "spmm_transposed(Tensor rowptr, Tensor col, Tensor? value, Tensor x, SymInt num_cols,"
    " Tensor? cache=None) -> Tensor"
)
def _spmm_transposed(
    rowptr: Tensor,
    col: Tensor,
    value: Tensor | None,
    x: Tensor,
    num_cols: int,
    cache: Tensor | None = None,
) -> Tensor:
    num_rows = x.size(node_axis(x.dim(), _has_heads(value)))
    if num_rows != rowptr.numel() - 1:
        raise ValueError(
            f"fastsparse::spmm_transposed: x has {num_rows} rows, "
            f"but the matrix has {rowptr.numel() - 1}"
        )
    transpose = cached_transpose_with_values(rowptr, col, value, num_cols, cache)
    return torch.ops.fastsparse._spmm_reordered.default(*transpose, x)


@fake("spmm_sum", "spmm_mean")
def _fake_spmm(
    rowptr: Tensor, col: Tensor, value: Tensor | None, x: Tensor, cache: Tensor | None = None
) -> Tensor:
    return _empty_product(value, x, rowptr.numel() - 1)


@fake("spmm_min", "spmm_max")
def _fake_extremum(
    rowptr: Tensor, col: Tensor, value: Tensor | None, x: Tensor
) -> tuple[Tensor, Tensor]:
    out = _empty_product(value, x, rowptr.numel() - 1)
    return out, torch.empty_like(out, dtype=torch.int64)


@fake("spmm_transposed")
def _fake_transposed(
    rowptr: Tensor,
    col: Tensor,
    value: Tensor | None,
    x: Tensor,
    num_cols: int,
    cache: Tensor | None = None,
) -> Tensor:
    return _empty_product(value, x, num_cols)


@fake("sddmm")
def _fake_sddmm(
    rowptr: Tensor,
    col: Tensor,
    a: Tensor,
    b: Tensor,
    heads: bool = False,
    cache: Tensor | None = None,
) -> Tensor:
    return a.new_empty((col.numel(), a.size(1)) if heads else (col.numel(),))


class _Pattern(NamedTuple):
    rowptr: Tensor
    col: Tensor
    cache: Tensor | None

    def times(self, value: Tensor | None, x: Tensor) -> Tensor:
        return calls.spmm_sum(self.rowptr, self.col, value, x, self.cache)

    def transposed_times(self, value: Tensor | None, x: Tensor, shape: Sequence[int]) -> Tensor:
        num_cols = shape[node_axis(len(shape), _has_heads(value))]
        return calls.spmm_transposed(self.rowptr, self.col, value, x, num_cols, self.cache)

    def sampled(self, a: Tensor, b: Tensor, value_shape: Sequence[int]) -> Tensor:
        return calls.sddmm(self.rowptr, self.col, a, b, len(value_shape) == 2, self.cache)

    def per_entry(self, grad: Tensor, heads: bool) -> Tensor:
        return averaged(grad, self.rowptr.diff(), node_axis(grad.dim(), heads))


def _sum_value(grad: Tensor, pattern: _Pattern, x: Tensor, value_shape: torch.Size) -> Tensor:
    return pattern.sampled(grad, x, value_shape)


def _sum_x(grad: Tensor, pattern: _Pattern, value: Tensor | None, x_shape: torch.Size) -> Tensor:
    return pattern.transposed_times(value, grad, x_shape)


def _mean_value(grad: Tensor, pattern: _Pattern, x: Tensor, value_shape: torch.Size) -> Tensor:
    return pattern.sampled(pattern.per_entry(grad, len(value_shape) == 2), x, value_shape)


def _mean_x(grad: Tensor, pattern: _Pattern, value: Tensor | None, x_shape: torch.Size) -> Tensor:
    return pattern.transposed_times(value, pattern.per_entry(grad, _has_heads(value)), x_shape)


def _transposed_value(
    grad: Tensor, pattern: _Pattern, x: Tensor, value_shape: torch.Size
) -> Tensor:
    return pattern.sampled(x, grad, value_shape)


def _transposed_x(grad: Tensor, pattern: _Pattern, value: Tensor | None) -> Tensor:
    return pattern.times(value, grad)


def _sddmm_a(grad: Tensor, pattern: _Pattern, b: Tensor) -> Tensor:
    return pattern.times(grad, b)


def _sddmm_b(grad: Tensor, pattern: _Pattern, a: Tensor, b_shape: torch.Size) -> Tensor:
    return pattern.transposed_times(grad, a, b_shape)


class _Winners(NamedTuple):
    """Where each element of a min or max came from. Empty rows point at an added row of zeros."""

    col: Tensor
    arg: Tensor
    value_shape: torch.Size | None
    x_shape: torch.Size

    @property
    def heads(self) -> bool:
        return self.value_shape is not None and len(self.value_shape) == 2

    @property
    def axis(self) -> int:
        return node_axis(len(self.x_shape), self.heads)

    def in_x(self) -> Tensor:
        num_cols = self.x_shape[self.axis]
        col = torch.cat([self.col, self.col.new_full((1,), num_cols)])
        columns = calls.take(col, self.arg.reshape(-1)).view(self.arg.shape)
        return calls.flatten_index(columns, self.axis, num_cols + 1).view(-1)

    def in_value(self) -> Tensor:
        if not self.heads:
            return self.arg.reshape(-1)
        head = torch.arange(self.x_shape[1], device=self.arg.device)
        return (self.arg * self.x_shape[1] + along(head, 1, 3)).reshape(-1)

    def of_x(self, x: Tensor) -> Tensor:
        return calls.take(with_zero_row(x, self.axis).reshape(-1), self.in_x()).view(self.arg.shape)

    def of_value(self, value: Tensor) -> Tensor:
        return calls.take(with_zero_row(value, 0).reshape(-1), self.in_value()).view(self.arg.shape)


def _sum_at(terms: Tensor, offsets: Tensor, shape: Sequence[int], axis: int) -> Tensor:
    padded = resized(shape, axis, shape[axis] + 1)
    sums = calls.reduce_groups("sum", terms.reshape(-1), 0, math.prod(padded), offsets, None, None)
    return sums.view(padded).narrow(axis, 0, shape[axis])


def _extremum_value(grad: Tensor, winners: _Winners, x: Tensor, value_shape: torch.Size) -> Tensor:
    return _sum_at(grad * winners.of_x(x), winners.in_value(), value_shape, 0)


def _extremum_x(grad: Tensor, winners: _Winners, value: Tensor | None) -> Tensor:
    terms = grad if value is None else grad * winners.of_value(value)
    return _sum_at(terms, winners.in_x(), winners.x_shape, winners.axis)


def _extremum_value_tangent(tangent: Tensor, winners: _Winners, x: Tensor) -> Tensor:
    return winners.of_value(tangent) * winners.of_x(x)


def _extremum_x_tangent(tangent: Tensor, winners: _Winners, value: Tensor | None) -> Tensor:
    picked = winners.of_x(tangent)
    return picked if value is None else picked * winners.of_value(value)


def _batch_of_x(operator: Any, values: Values, batched: set[str]) -> Any:
    x = values["x"]
    if batched != {"x"} or _has_heads(values["value"]):
        return None
    if x.dim() > 2:
        return operator(*values.values())
    # A batch of vectors is a matrix.
    output = operator(*(values | {"x": x.t()}).values())
    return output.t() if isinstance(output, Tensor) else tuple(part.t() for part in output)


def _bilinear(name: str, value: Formula, x: Formula) -> None:
    differentiable(name, {"value": Derivative(value), "x": Derivative(x)}, batch_rule=_batch_of_x)


_bilinear("spmm_sum", _sum_value, _sum_x)
_bilinear("spmm_mean", _mean_value, _mean_x)
_bilinear("spmm_transposed", _transposed_value, _transposed_x)

for _name in ["spmm_min", "spmm_max"]:
    differentiable(
        _name,
        {
            "value": Derivative(_extremum_value, _extremum_value_tangent),
            "x": Derivative(_extremum_x, _extremum_x_tangent),
        },
        outputs=("result", "arg"),
        batch_rule=_batch_of_x,
    )

differentiable("sddmm", {"a": Derivative(_sddmm_a), "b": Derivative(_sddmm_b)})
