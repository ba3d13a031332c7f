"""g-SpMM, which sums terms of node and edge features; see csrc/core/problems/gspmm.h.

The factors and the target are each one of rows, columns, edges and weights, and the target has no
factor. So the gradient in a factor is the same g-SpMM with that factor as its target, and with the
incoming gradient as the factor of the old target.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._runtime.torch_private import bare
from .cache import Cache
from .gather import take
from .registration.derivatives import (
    Arguments,
    Gradients,
    differentiable,
    needs_derivative,
    primals,
    save,
    total,
)
from .registration.library import fake, python_operator
from .registration.recording import calls_operators
from .shapes import widened
from .transposes import spmm_kernel, transpose_of

_native = bare(torch.ops.fastsparse._gspmm_kernel.default)
_sddmm = bare(torch.ops.fastsparse.sddmm.default)
_NATIVE_TARGETS = ("row", "edge", "weights")

_FACTORS = ("row", "column", "edge", "weights")
_SUMMANDS = ("z_row", "z_column", "z_edge")
_OPERANDS = _FACTORS + _SUMMANDS


class _Problem(NamedTuple):
    """The operator's arguments."""

    rowptr: Tensor
    col: Tensor
    edges: Tensor | None
    row: Tensor | None
    column: Tensor | None
    edge: Tensor | None
    weights: Tensor | None
    z_row: Tensor | None
    z_column: Tensor | None
    z_edge: Tensor | None
    num_cols: int
    negative_slope: float
    edge_multiplies: bool
    slope_only: bool  # the result is then constant in z, which alone may multiply
    target: str
    cache: Cache

    def but(self, **changes: Any) -> _Problem:
        return self._replace(**changes)

    def evaluate(self) -> Tensor:
        """A factor on the target is the same for all the terms of a sum."""
        own_factor = getattr(self, self.target)
        sums = gspmm(*self.but(**{self.target: None}))
        return sums if own_factor is None else sums * own_factor


_FIRST_OPERAND = _Problem._fields.index("row")
_NUM_TENSORS = _FIRST_OPERAND + len(_OPERANDS)


def _by_plainer_kernel(p: _Problem, entries: Tensor | None) -> Tensor | None:
    """spmm and sddmm take half the time where they apply, but have no float32 beside 16 bits."""
    given = {name: each for name in _OPERANDS if (each := getattr(p, name)) is not None}
    if not all(each.is_contiguous() and each.element_size() > 2 for each in given.values()):
        return None
    if p.target == "weights" and given.keys() == {"row", "column"}:
        return _sddmm(p.rowptr, p.col, p.row, p.column, True)
    if p.target != "row" or given.keys() - {"weights"} not in ({"column"}, {"edge"}):
        return None
    x, col = (p.edge, p.edges) if p.column is None else (p.column, p.col)
    if x is p.edge and entries is not None:
        col = entries if col is None else take(col, entries)
    if x is None or col is None:
        return None
    if p.weights is not None:
        return spmm_kernel(p.rowptr, col, p.weights, x, False, entries)
    return spmm_kernel(p.rowptr, col, None, x.flatten(1)).unflatten(1, x.shape[1:])


@python_operator(
    "_gspmm(Tensor rowptr, Tensor col, Tensor? edges, Tensor? row, Tensor? column,"
    " Tensor? edge, Tensor? weights, Tensor? z_row, Tensor? z_column, Tensor? z_edge,"
    " SymInt num_cols, float negative_slope, bool edge_multiplies, bool slope_only, str target,"
    " Tensor? cache) -> Tensor"
)
def _kernel(*args: Any) -> Tensor:
    p, entries = _Problem(*args), None
    if p.target == "column":
        colptr, row, entries = transpose_of(p.rowptr, p.col, p.num_cols, p.cache).indices
        p = p.but(rowptr=colptr, col=row, num_cols=p.rowptr.numel() - 1, target="row")
        p = p.but(row=p.column, column=p.row, z_row=p.z_column, z_column=p.z_row)
    if (out := _by_plainer_kernel(p, entries)) is not None:
        return out
    return _native(
        *(p.rowptr, p.col, entries, p.edges, p.num_cols),
        *p[_FIRST_OPERAND:_NUM_TENSORS],
        *(p.negative_slope, p.edge_multiplies, p.slope_only, _NATIVE_TARGETS.index(p.target)),
    )


def _empty_result(
    operands: Arguments, target: str, rowptr: Tensor, col: Tensor, num_cols: int
) -> Tensor:
    like = next(each for each in operands if each is not None and each.dim() == 3)
    if target == "weights":
        return widened(like.new_empty(col.numel(), like.size(1)))
    length = {"row": rowptr.numel() - 1, "column": num_cols, "edge": col.numel()}[target]
    return like.new_empty(length, *like.shape[1:])


@fake("_gspmm")
def _fake(*args: Any) -> Tensor:
    p = _Problem(*args)
    return _empty_result(p[_FIRST_OPERAND:_NUM_TENSORS], p.target, p.rowptr, p.col, p.num_cols)


@fake("_gspmm_kernel")
def _fake_native(
    rowptr: Tensor, col: Tensor, entries: Tensor, edges: Tensor, num_cols: int, *rest: Any
) -> Tensor:
    return _empty_result(rest[: len(_OPERANDS)], _NATIVE_TARGETS[rest[-1]], rowptr, col, num_cols)


class _Derivatives:
    def setup_context(self, ctx: Any, inputs: Arguments, output: Tensor) -> None:
        problem, needs = _Problem(*inputs), _Problem._make(needs_derivative(ctx))
        wanted = [name for name in _OPERANDS if getattr(needs, name)]
        if len(wanted) == 1 and wanted[0] in _FACTORS:
            problem = problem.but(**{wanted[0]: None})  # its own gradient does not read it
        tensors: Arguments = problem[:_NUM_TENSORS]
        save(ctx, *tensors)
        ctx.options, ctx.cache = problem[_NUM_TENSORS:-1], problem.cache

    def backward(self, ctx: Any, grad: Tensor) -> Gradients:
        problem = _Problem._make([*ctx.saved_tensors, *ctx.options, ctx.cache])
        problem = problem.but(**{problem.target: grad})
        needs, gradients = _Problem(*ctx.needs_input_grad), {}
        for name in _FACTORS:
            if getattr(needs, name):
                gradients[name] = problem.but(**{name: None}, target=name).evaluate()
        terms = problem.but(slope_only=True)
        for name, target in ("z_edge", "edge"), ("z_row", "row"), ("z_column", "column"):
            if getattr(needs, name) and not problem.slope_only:
                gradients[name] = terms.but(target=target).evaluate()
                if target == "edge":  # the other two are sums of this one
                    terms = problem.but(**dict.fromkeys(_OPERANDS) | {"edge": gradients[name]})
        return tuple(map(gradients.get, _Problem._fields))

    def jvp(self, ctx: Any, *tangents: Any) -> Tensor:
        problem = _Problem._make([*primals(ctx), *ctx.options, ctx.cache])
        tangent_of, terms = _Problem(*tangents), []
        for name in _FACTORS:
            if (tangent := getattr(tangent_of, name)) is not None:
                terms.append(problem.but(**{name: tangent}).evaluate())
        for name, beside in zip(_SUMMANDS, _FACTORS, strict=False):
            if (tangent := getattr(tangent_of, name)) is not None and not problem.slope_only:
                factor = getattr(problem, beside)
                factor = tangent if factor is None else factor * tangent
                terms.append(problem.but(**{beside: factor}, slope_only=True).evaluate())
        return total(*terms) if terms else torch.zeros_like(problem.evaluate())


@differentiable("_gspmm", _OPERANDS, _Derivatives(), cached_kernel=_kernel)
def gspmm(
    rowptr: Tensor,
    col: Tensor,
    edges: Tensor | None,
    row: Tensor | None,
    column: Tensor | None,
    edge: Tensor | None,
    weights: Tensor | None,
    z_row: Tensor | None,
    z_column: Tensor | None,
    z_edge: Tensor | None,
    num_cols: int,
    negative_slope: float,
    edge_multiplies: bool,
    slope_only: bool,
    target: str,
    cache: Cache,
) -> Tensor:
    return torch.ops.fastsparse._gspmm(
        rowptr,
        col,
        edges,
        row,
        column,
        edge,
        weights,
        z_row,
        z_column,
        z_edge,
        num_cols,
        negative_slope,
        edge_multiplies,
        slope_only,
        target,
        cache,
    )


@calls_operators
def message_argmax(
    rowptr: Tensor,
    col: Tensor,
    edges: Tensor | None,
    x: Tensor,
    edge: Tensor,
    edge_multiplies: bool,
    largest: bool,
) -> Tensor:
    return torch.ops.fastsparse._message_argmax(
        rowptr, col, edges, x.detach(), edge.detach(), edge_multiplies, largest
    )


@fake("_message_argmax")
def _fake_argmax(rowptr: Tensor, col: Tensor, edges: Tensor, x: Tensor, *_: object) -> Tensor:
    return x.new_empty(rowptr.numel() - 1, x.size(2), dtype=torch.int64)
