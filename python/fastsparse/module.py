"""A sparse matrix as part of a model."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.nn import Parameter

from ._ops.cache import new_token
from ._plan.plan import Plan
from ._plan.shared import SharedPlan
from ._runtime.modes import can_keep, is_eager
from ._runtime.torchscript import python_only
from .storage import SparseStorage
from .tensor import SparseTensor

__all__ = ["SparseModule"]


class SparseModule(torch.nn.Module):
    """Holds a copy of an M x N matrix, which follows `to()` and is part of `state_dict()`.

    `rowptr` (M + 1,) and `col` (nnz,) are buffers. `value` (nnz, ...) is a parameter if the matrix
    is `trainable`, by default if its values take a gradient. Calling the module gives the matrix,
    and all calls share one transpose.

    >>> adj = SparseModule(SparseTensor.eye(2), trainable=True).double()
    >>> list(adj.state_dict())
    ['value', 'rowptr', 'col']
    >>> adj().dtype(), adj().requires_grad()
    (torch.float64, True)

    A state that is loaded must have as many rows and entries. To change the indices, edit the
    buffers. Once they have been moved, loaded or saved, each use compares them with the matrix's
    own copy.
    """

    __jit_ignored_attributes__ = ("_kept",)
    # The buffers of the last eager call, and the plan that follows them.
    _kept: tuple[Tensor, Tensor, SharedPlan] | None = None
    if TYPE_CHECKING:  # TorchScript cannot read these
        rowptr: Tensor
        col: Tensor
        value: Tensor | None
        _token: Tensor

    def __init__(self, matrix: SparseTensor, trainable: bool | None = None) -> None:
        super().__init__()
        if not isinstance(matrix, SparseTensor):
            raise TypeError(f"matrix must be a SparseTensor, not {type(matrix).__name__}")
        trainable = matrix.requires_grad() if trainable is None else trainable
        own = matrix.detach().clone()
        if trainable and not own.has_value():
            own.fill_value_(1.0)
        rowptr, col, value = own.csr()
        self.sizes = own.sparse_sizes()
        self.register_buffer("rowptr", rowptr)
        self.register_buffer("col", col)
        self.register_buffer("_token", new_token(col), persistent=False)
        if trainable and value is not None:
            self.value = Parameter(value)
        else:
            self.register_buffer("value", value)
        self._kept = rowptr, col, own.storage._shared

    def forward(self) -> SparseTensor:
        """The matrix, over the module's own tensors. Calls share what is derived from indices."""
        if not torch.jit.is_scripting():
            return SparseTensor.from_storage(SparseStorage._over(self._shared_plan(), self.value))
        matrix = SparseTensor(None, self.rowptr, self.col, self.value, self.sizes, True, True)
        matrix.storage._plan.token = self._token  # keeps the transpose between calls
        return matrix

    @python_only
    def _shared_plan(self) -> SharedPlan:
        rowptr, col = self.rowptr, self.col
        kept = self._kept if is_eager() else None
        if kept is None or kept[0] is not rowptr or kept[1] is not col:
            plan = Plan(None, rowptr, col, self.sizes, self._token)
            kept = rowptr, col, SharedPlan.borrowing(plan, {"rowptr": rowptr, "col": col})
            if can_keep(col):
                self._kept = kept
        return kept[2]

    def extra_repr(self) -> str:
        """The sizes, for `repr`."""
        return f"size={self.sizes}, nnz={self.col.numel()}"

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_kept": None}
