"""Edits of the positions (r, r + offset). Each returns the new value, rowptr and col."""

from __future__ import annotations

from typing import Any, cast

import torch
from torch import Tensor

from .gather import take
from .registration.derivatives import Arguments, Gradients, differentiable, primals, save
from .registration.library import fake
from .registration.recording import calls_operators
from .shapes import resized

Edited = tuple[Tensor, Tensor, Tensor]


def _length(rowptr: Tensor, num_cols: int, offset: int) -> int:
    rows_crossed = rowptr.numel() - 1 + min(offset, 0)
    return cast(int, torch.sym_max(torch.sym_min(rows_crossed, num_cols - max(offset, 0)), 0))


@calls_operators
def _destinations(ctx: Any, inserts: bool) -> tuple[Tensor, Tensor]:
    """Where an edit puts the old entries (-1 for those it drops), and the new ones."""
    rowptr, col = ctx.saved_tensors
    places = torch.ops.fastsparse._diag_destinations(rowptr, col, ctx.num_cols, ctx.offset, inserts)
    return places[: col.numel()], places[col.numel() :]


@fake("_diag_destinations")
def _fake_destinations(
    rowptr: Tensor, col: Tensor, num_cols: int, offset: int, inserts: bool
) -> Tensor:
    inserted = _length(rowptr, num_cols, offset) if inserts else 0
    return col.new_empty(col.numel() + inserted, dtype=torch.int64)


def _kept(grad: Tensor, places: Tensor) -> Tensor:
    # The zeros come first, as older torch cannot compile a formula that reads the length of `grad`.
    return take(torch.cat([grad.new_zeros(1, *grad.shape[1:]), grad]), places + 1)


def _empty_edit(rowptr: Tensor, col: Tensor, value: Tensor | None, fewest: int) -> Edited:
    nnz = cast(int, torch.library.get_ctx().new_dynamic_size(min=fewest))
    if value is None:
        new_value = col.new_empty(0, dtype=torch.float32)
    else:
        new_value = value.new_empty(resized(value.shape, 0, nnz))
    return new_value, col.new_empty(rowptr.shape), col.new_empty(nnz)


class _OnDiagonal:
    def setup_context(self, ctx: Any, inputs: Arguments, output: Any) -> None:
        rowptr, col, _, ctx.num_cols, ctx.offset = inputs[:5]
        save(ctx, rowptr, col)


class _Remove(_OnDiagonal):
    def backward(self, ctx: Any, grad: Tensor) -> Gradients:
        return None, None, _kept(grad, _destinations(ctx, inserts=False)[0])

    def jvp(self, ctx: Any, *tangents: Tensor | None) -> Tensor:
        rowptr, col = primals(ctx)
        return remove_diag(rowptr, col, tangents[2], ctx.num_cols, ctx.offset)[0]


@differentiable("remove_diag", ["value"], _Remove())
def remove_diag(
    rowptr: Tensor, col: Tensor, value: Tensor | None, num_cols: int, offset: int = 0
) -> Edited:
    return torch.ops.fastsparse.remove_diag(rowptr, col, value, num_cols, offset)


@fake("remove_diag")
def _fake_remove(
    rowptr: Tensor, col: Tensor, value: Tensor | None, num_cols: int, offset: int = 0
) -> Edited:
    return _empty_edit(rowptr, col, value, 0)


class _Replace(_OnDiagonal):
    """The last argument is the diagonal, or a number that has no derivative."""

    def backward(self, ctx: Any, grad: Tensor) -> Gradients:
        old, new = _destinations(ctx, inserts=True)
        of_value = _kept(grad, old) if ctx.needs_input_grad[2] else None
        of_diagonal = take(grad, new) if ctx.needs_input_grad[5] else None
        return None, None, of_value, None, None, of_diagonal

    def jvp(self, ctx: Any, *tangents: Tensor | None) -> Tensor:
        rowptr, col = primals(ctx)
        of_value, of_diagonal = tangents[2], tangents[5]
        if of_value is None:
            assert of_diagonal is not None
            of_value = of_diagonal.new_zeros(resized(of_diagonal.shape, 0, col.numel()))
        if of_diagonal is None:
            length = _length(rowptr, ctx.num_cols, ctx.offset)
            of_diagonal = of_value.new_zeros(resized(of_value.shape, 0, length))
        return set_diag(rowptr, col, of_value, ctx.num_cols, ctx.offset, of_diagonal)[0]


@differentiable("set_diag", ["value", "diagonal"], _Replace())
def set_diag(
    rowptr: Tensor,
    col: Tensor,
    value: Tensor | None,
    num_cols: int,
    offset: int = 0,
    diagonal: Tensor | None = None,
) -> Edited:
    return torch.ops.fastsparse.set_diag(rowptr, col, value, num_cols, offset, diagonal)


@differentiable("fill_diag", ["value"], _Replace())
def fill_diag(
    rowptr: Tensor,
    col: Tensor,
    value: Tensor | None,
    num_cols: int,
    offset: int = 0,
    fill_value: float = 1.0,
) -> Edited:
    return torch.ops.fastsparse.fill_diag(rowptr, col, value, num_cols, offset, fill_value)


@fake("set_diag", "fill_diag")
def _fake_replace(
    rowptr: Tensor, col: Tensor, value: Tensor | None, num_cols: int, offset: int = 0, *_: object
) -> Edited:
    # Knowing that there is an entry lets a compiler decide `nnz() == 0`.
    return _empty_edit(rowptr, col, value, 1 if _length(rowptr, num_cols, offset) > 0 else 0)
