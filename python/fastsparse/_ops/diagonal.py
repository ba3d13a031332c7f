"""Fake kernels and derivatives of the diagonal operators."""

from typing import NamedTuple, cast

import torch
from torch import Tensor

from . import calls
from .derivatives import Derivative, differentiable
from .library import fake
from .shapes import resized

_Edited = tuple[Tensor, Tensor, Tensor]


def _length(rowptr: Tensor, num_cols: int, offset: int) -> int:
    rows_crossed = rowptr.numel() - 1 + min(offset, 0)
    return cast(int, torch.sym_max(torch.sym_min(rows_crossed, num_cols - max(offset, 0)), 0))


def _empty_edit(rowptr: Tensor, col: Tensor, value: Tensor | None, fewest: int) -> _Edited:
    nnz = cast(int, torch.library.get_ctx().new_dynamic_size(min=fewest))
    if value is None:
        new_value = col.new_empty(0, dtype=torch.float32)
    else:
        new_value = value.new_empty(resized(value.shape, 0, nnz))
    return new_value, col.new_empty(rowptr.shape), col.new_empty(nnz)


@fake("remove_diag")
def _fake_remove(
    rowptr: Tensor, col: Tensor, value: Tensor | None, num_cols: int, offset: int = 0
) -> _Edited:
    return _empty_edit(rowptr, col, value, 0)


@fake("set_diag", "fill_diag")
def _fake_insert(
    rowptr: Tensor, col: Tensor, value: Tensor | None, num_cols: int, offset: int = 0, *_: object
) -> _Edited:
    # Knowing that there is an entry lets a compiler decide `nnz() == 0`.
    return _empty_edit(rowptr, col, value, 1 if _length(rowptr, num_cols, offset) > 0 else 0)


@fake("get_diag")
def _fake_get(rowptr: Tensor, col: Tensor, value: Tensor, num_cols: int, offset: int = 0) -> Tensor:
    return value.new_empty(resized(value.shape, 0, _length(rowptr, num_cols, offset)))


@fake("_diag_destinations")
def _fake_destinations(
    rowptr: Tensor, col: Tensor, num_cols: int, offset: int, inserts: bool
) -> Tensor:
    inserted = _length(rowptr, num_cols, offset) if inserts else 0
    return col.new_empty(col.numel() + inserted, dtype=torch.int64)


class _Diagonal(NamedTuple):
    rowptr: Tensor
    col: Tensor
    num_cols: int
    offset: int

    def destinations(self, inserts: bool) -> tuple[Tensor, Tensor]:
        """Where an edit puts the old entries (-1 for those it drops), and the new ones."""
        places = torch.ops.fastsparse._diag_destinations(*self, inserts)
        return places[: self.col.numel()], places[self.col.numel() :]

    def edited(self, value: Tensor, diagonal: Tensor) -> Tensor:
        return calls.set_diag(self.rowptr, self.col, value, self.num_cols, self.offset, diagonal)[2]


def _kept(grad: Tensor, places: Tensor) -> Tensor:
    # The zeros come first, as older torch cannot compile a formula that reads the length of `grad`.
    return calls.take(torch.cat([grad.new_zeros(1, *grad.shape[1:]), grad]), places + 1)


def _removed_value(grad: Tensor, where: _Diagonal) -> Tensor:
    return _kept(grad, where.destinations(inserts=False)[0])


def _replaced_value(grad: Tensor, where: _Diagonal) -> Tensor:
    return _kept(grad, where.destinations(inserts=True)[0])


def _inserted(grad: Tensor, where: _Diagonal) -> Tensor:
    return calls.take(grad, where.destinations(inserts=True)[1])


def _replaced_value_tangent(tangent: Tensor, where: _Diagonal) -> Tensor:
    length = _length(where.rowptr, where.num_cols, where.offset)
    return where.edited(tangent, tangent.new_zeros(resized(tangent.shape, 0, length)))


def _inserted_tangent(tangent: Tensor, where: _Diagonal, value_shape: torch.Size) -> Tensor:
    return where.edited(tangent.new_zeros(value_shape), tangent)


def _read_value(grad: Tensor, where: _Diagonal) -> Tensor:
    # Entries are numbered from 1, so that an empty cell reads 0.
    slots = where.col.numel() + 1
    numbers = torch.arange(1, slots, device=grad.device)
    sources = calls.get_diag(where.rowptr, where.col, numbers, where.num_cols, where.offset)
    return grad.new_zeros(resized(grad.shape, 0, slots)).index_add(0, sources, grad)[1:]


_EDITED = ("result", "new_rowptr", "new_col")
_REPLACED = Derivative(_replaced_value, _replaced_value_tangent)

differentiable("remove_diag", {"value": Derivative(_removed_value)}, _EDITED)
differentiable("fill_diag", {"value": _REPLACED}, _EDITED)
differentiable(
    "set_diag", {"value": _REPLACED, "diagonal": Derivative(_inserted, _inserted_tangent)}, _EDITED
)
differentiable("get_diag", {"value": Derivative(_read_value)})
