"""g-SpMM, which sums terms of node and edge features. It runs as a message program.

For each head, feature, and entry e in row i and column j, whose edge is p = edges[e]:

    z     z_row[i] + z_column[j] + z_edge[p], where the last may multiply
    term  weights[e] * row[i] * column[j] * edge[p] * leaky_relu(z), or only the slope at z

Weights are (entries, heads) in float32 at least, and the other operands (-, heads, features). Any
may be absent. The terms are summed onto a target.

The factors and the target are each one of rows, columns, edges and weights, and the target has no
factor. So the gradient in a factor is the same g-SpMM with that factor as its target, and with the
incoming gradient as the factor of the old target.
"""

from __future__ import annotations

import functools
import itertools
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._runtime.torch_private import bare
from . import message_program
from .cache import Cache
from .gather import take
from .message_program import BY_ENTRY, BY_ROW, WHOLE, WIDEST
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

_sddmm = bare(torch.ops.fastsparse.sddmm.default)

_FACTORS = ("row", "column", "edge", "weights")
_SUMMANDS = ("z_row", "z_column", "z_edge")
_OPERANDS = _FACTORS + _SUMMANDS

# A float, the integer of its size, and the bits of its least normal number.
_FLOAT32_LABELS = torch.float32, torch.int32, 1 << 23
_FLOAT64_LABELS = torch.float64, torch.int64, 1 << 52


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

    def operands(self) -> dict[str, Tensor]:
        return {name: each for name in _OPERANDS if (each := getattr(self, name)) is not None}

    def features(self) -> Tensor:
        """One of the operands that have features."""
        return next(each for name, each in self.operands().items() if name != "weights")

    def length(self, name: str) -> int:
        """Of an operand or a target."""
        lengths = {"row": self.rowptr.numel() - 1, "column": self.num_cols}
        return lengths.get(name.removeprefix("z_"), self.col.numel())

    def evaluate(self) -> Tensor:
        """A factor on the target is the same for all the terms of a sum."""
        own_factor = getattr(self, self.target)
        sums = gspmm(*self.but(**{self.target: None}))
        return sums if own_factor is None else sums * own_factor


_NUM_TENSORS = _Problem._fields.index("num_cols")


def _by_plainer_kernel(p: _Problem, entries: Tensor | None) -> Tensor | None:
    """spmm and sddmm are faster where they apply, but have no float32 beside 16 bits."""
    given = p.operands()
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


class _Program:
    """Is written value by value. Each has `width` numbers unless it is given a size."""

    def __init__(self, width: int, float64: bool) -> None:
        self.width, self.float64 = width, float64
        self.code: list[int] = []
        self.constants: list[float] = []
        self.result: list[int] = []
        self._values = itertools.count()

    def emit(self, op: str, *inputs: int, size: int = 0, of: tuple[int, ...] = ()) -> int:
        self.code += message_program.instruction(op, size or self.width, inputs, of)
        return next(self._values)

    def constant(self, number: float) -> int:
        self.constants.append(number)
        return self.emit("constant")

    def fold(self, op: str, inputs: list[int]) -> int:
        if not inputs:
            return self.constant(1 if op == "mul" else 0)
        return functools.reduce(functools.partial(self.emit, op), inputs)

    def run(self, rowptr: Tensor, indices: list[Tensor], operands: list[Tensor]) -> Tensor:
        """The first index is `col`."""
        encoded = self.code, self.constants, self.result, self.float64
        try:
            return message_program.run(rowptr, indices[0].numel(), indices, operands, *encoded)[0]
        except (IndexError, RuntimeError) as error:
            if rowptr.is_cpu:  # on a GPU the fault may be that of an earlier call
                error.args = (str(error).replace("indices[0]", "col"),)
            raise


@functools.lru_cache(256)
def _sum_of_terms(
    loads: tuple[tuple[str, int, int], ...],  # each operand's name, access and width
    heads: int,
    width: int,
    dtype: torch.dtype,
    negative_slope: float,
    edge_multiplies: bool,
    slope_only: bool,
    target: str,
    target_access: int,
) -> _Program:
    program = _Program(heads * width, dtype == torch.float64)
    emit, constant, fold = program.emit, program.constant, program.fold
    values = {}
    for number, (name, access, size) in enumerate(loads):
        values[name] = emit("load", size=size, of=(number, access))
        if size != heads * width:
            repeats = (width, 1) if name == "weights" else (heads, width)
            values[name] = emit("expand", values[name], of=repeats)

    # The weights come last, as a sum can take over a product with them.
    factors = [values[name] for name in _FACTORS if name in values]
    if not (summands := [values[name] for name in _SUMMANDS if name in values]):
        term = fold("mul", factors)
    else:
        # The nodes come first, so z has the same bits along the rows and the columns.
        if edge_multiplies and "z_edge" in values:
            z = emit("mul", fold("add", summands[:-1]), summands[-1])
        else:
            z = fold("add", summands)
        if negative_slope == 0:  # a closed ReLU gives zero even beside an infinite factor
            term = emit(
                "where", z, fold("mul", factors if slope_only else [z, *factors]), constant(0)
            )
        else:
            slope = constant(negative_slope)
            sides = (constant(1), slope) if slope_only else (z, emit("mul", z, slope))
            term = fold("mul", [emit("where", z, *sides), *factors])

    wide = torch.promote_types(dtype, torch.float32)
    if target == "weights":
        term = emit("sum", term, size=heads, of=(width, 1))
    kind = "sum" if target == "row" else "store"
    stored = dtype if target == "edge" else wide
    program.result = message_program.result(term, kind, target_access, stored)
    return program


def _by_program(p: _Problem, entries: Tensor | None) -> Tensor:
    """`entries` says where each entry of a transpose stands in the pattern."""
    given, like = p.operands(), p.features()
    heads, width = like.shape[1:]
    for name, each in given.items():
        if name == "weights":
            wide = torch.promote_types(like.dtype, torch.float32)
            _check_operand(name, each, (p.length(name), heads), wide)
        else:
            _check_operand(name, each, (p.length(name), heads, width), like.dtype)
    if heads * width > WIDEST:
        return _in_halves(p, entries, 1 if heads > 1 else 2)
    if heads * width * p.col.numel() == 0:
        return _empty_result(p).zero_()

    indices, accesses = [p.col], {"row": BY_ROW, "column": 0}
    needed = {name.removeprefix("z_") for name in (*given, p.target)}
    for name, index in ("weights", None), ("edge", p.edges):
        if name in needed:
            if entries is not None:
                index = entries if index is None else take(index, entries)
            accesses[name] = BY_ENTRY if index is None else len(indices)
            indices += [] if index is None else [index]

    loads, operands = [], []
    for name, each in given.items():
        access = accesses[name.removeprefix("z_")]
        if each.stride(0) == 0 and each.size(0) > 0:
            each, access = each[:1], WHOLE
        shares_heads = name != "weights" and each.stride(1) == 0
        operands.append(each[:, 0] if shares_heads else each.flatten(1))
        loads.append((name, access, operands[-1].size(1)))

    formula = p.negative_slope, p.edge_multiplies, p.slope_only, p.target, accesses[p.target]
    program = _sum_of_terms(tuple(loads), heads, width, like.dtype, *formula)
    out = program.run(p.rowptr, indices, operands)
    return out if p.target == "weights" else out.to(like.dtype).unflatten(1, (heads, width))


def _in_halves(p: _Problem, entries: Tensor | None, dim: int) -> Tensor:
    halves = {name: each.chunk(2, dim) for name, each in p.operands().items() if dim < each.dim()}
    first, second = (
        _by_program(p.but(**{name: each[i] for name, each in halves.items()}), entries)
        for i in range(2)
    )
    return torch.cat([first, second], dim) if dim < first.dim() else first + second


def _check_operand(name: str, operand: Tensor, shape: tuple[int, ...], dtype: torch.dtype) -> None:
    """A program would read one that is too long, or of another dtype."""
    if operand.shape != shape or operand.dtype != dtype:
        raise ValueError(
            f"{name} is {operand.dtype} of shape {tuple(operand.shape)}, but the other arguments"
            f" call for {dtype} of shape {shape}"
        )
    if not dtype.is_floating_point:
        raise ValueError(f"{name} has dtype {dtype}, but it must be a floating one")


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
    return _by_program(p, entries)


def _empty_result(p: _Problem) -> Tensor:
    like = p.features()
    if p.target == "weights":
        return widened(like.new_empty(p.col.numel(), like.size(1)))
    return like.new_empty(p.length(p.target), *like.shape[1:])


@fake("_gspmm")
def _fake(*args: Any) -> Tensor:
    return _empty_result(_Problem(*args))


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


@functools.lru_cache(256)
def _search(
    width: int, dtype: torch.dtype, edge_access: int, multiplies: bool, largest: bool, locates: bool
) -> _Program:
    """Finds the extremum of the messages that are not NaN, or the least label of an entry with it.

    The operands are x and edge, and then the extrema and the labels.
    """
    program = _Program(width, dtype == torch.float64)
    emit, constant = program.emit, program.constant
    inputs = emit("load", of=(0, 0)), emit("load", of=(1, edge_access))
    message = emit("mul" if multiplies else "add", *inputs)
    if locates:
        competes = emit("equal", message, emit("load", of=(2, BY_ROW)))
        value = emit("expand", emit("load", size=1, of=(3, BY_ENTRY)), of=(width, 1))
    else:
        competes, value = emit("equal", message, message), message
    kind, loser = ("max", -torch.inf) if largest and not locates else ("min", torch.inf)
    value = emit("where", competes, value, constant(loser))
    program.result = message_program.result(value, kind, BY_ROW, dtype)
    return program


@python_operator(
    "_message_argmax(Tensor rowptr, Tensor col, Tensor? edges, Tensor x, Tensor edge,"
    " bool edge_multiplies, bool largest) -> Tensor"
)
def _argmax_kernel(
    rowptr: Tensor, col: Tensor, edges: Tensor | None, x: Tensor, edge: Tensor, *formula: bool
) -> Tensor:
    count, width = col.numel(), x.size(2)
    if width > WIDEST:
        parts = zip(x.split(WIDEST, 2), edge.split(WIDEST, 2), strict=True)
        return torch.cat([_argmax_kernel(rowptr, col, edges, *each, *formula) for each in parts], 1)
    _check_operand("x", x, (x.size(0), 1, width), x.dtype)
    _check_operand("edge", edge, (count, 1, width), x.dtype)
    if width == 0:
        return _fake_argmax(rowptr, col, edges, x)

    # Float32 counts only to 2**24, but positive floats are in the order of their bits. So an entry
    # is labelled by the float whose bits are its number, counted from the least normal one.
    fits_float32 = x.dtype != torch.float64 and count <= 2**31 - 2**24
    dtype, bits, first = _FLOAT32_LABELS if fits_float32 else _FLOAT64_LABELS
    labels = torch.arange(first, first + count, dtype=bits, device=x.device).view(dtype)
    indices, access = ([col], BY_ENTRY) if edges is None else ([col, edges], 1)
    operands = [x[:, 0], edge[:, 0]]
    extrema = _search(width, dtype, access, *formula, False).run(rowptr, indices, operands)
    operands += [extrema, labels.unsqueeze(1)]
    found = _search(width, dtype, access, *formula, True).run(rowptr, indices, operands)
    otherwise = rowptr[:-1].long().clamp(0, count).masked_fill_(rowptr.diff() == 0, count)
    return torch.where(found < torch.inf, found.view(bits) - first, otherwise.unsqueeze(1))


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
    """For each row and feature, the entry whose message is largest or smallest.

    x is (N, 1, F) and edge (E, 1, F). The first of equals wins, and any number beats NaN. An empty
    row gets the number of entries.
    """
    return torch.ops.fastsparse._message_argmax(
        rowptr, col, edges, x.detach(), edge.detach(), edge_multiplies, largest
    )


@fake("_message_argmax")
def _fake_argmax(rowptr: Tensor, col: Tensor, edges: object, x: Tensor, *_: object) -> Tensor:
    return x.new_empty(rowptr.numel() - 1, x.size(2), dtype=torch.int64)
