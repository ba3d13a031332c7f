"""The one owner of a graph's indices, its sizes and all that is derived from them."""

from __future__ import annotations

import functools
from collections.abc import Callable

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torch.jit import is_scripting

from .._ops.cache import Cache, PlanInterface, new_token
from .._ops.gather import scatter_sum
from .._ops.indices import ind2ptr, ptr2ind
from .._ops.longest_row import LongestRow
from .._ops.sort import group_index, index_sort
from .._ops.transposed_pattern import transposed_pattern
from .._ops.transposes import Transpose, link_to_token, transpose_of
from .._runtime.errors import with_typed_errors
from .._runtime.modes import is_capturing, is_eager, lasting
from .._runtime.torch_private import is_same_memory
from .._runtime.torchscript import python_only
from .derived import Derived


def has_room_for_pointers(size: int, index: Tensor) -> bool:
    """False for an axis so long and empty that a pointer per position might not fit in memory."""
    return size <= 1 << 24 or size <= 16 * index.numel()


def _kept(method: Callable[[Plan], Tensor]) -> Callable[[Plan], Tensor]:
    """Keeps the result under the method's name. TorchScript ignores a decorator."""

    @functools.wraps(method)
    def kept(plan: Plan) -> Tensor:
        return plan.derived(method.__name__.strip("_"), lambda: method(plan))

    return kept


class Plan(Derived, PlanInterface):
    """Entries in row-major order, given by `col` and by the rows, their pointers or both.

    A plan never changes: no caller gets its tensors, and an edit makes a new plan. So plans may
    share tensors, and matrices and autograd nodes may share plans. The constructor reads no tensor,
    since transforms pass it placeholders.
    """

    # True while it stands on tensors that others may write. Its SharedPlan will replace it.
    is_borrowed = False

    def __init__(
        self,
        row: Tensor | None,
        rowptr: Tensor | None,
        col: Tensor,
        sizes: tuple[int, int],
        token: Tensor,
    ) -> None:
        self.known_row = row
        self.known_rowptr = rowptr
        self.col = col
        self.sizes = sizes
        self.token = token
        # torch_sparse has no pointers until they are asked for, and `has_rowptr` tells that.
        self.shows_rowptr = rowptr is not None

    def add_pointers(self) -> None:
        """Kernels need them, and code that is compiled should not depend on whether they exist."""
        row = self.known_row
        if row is not None and self.known_rowptr is None:
            if has_room_for_pointers(self.sizes[0], row):
                self.known_rowptr = lasting(ind2ptr(row, self.sizes[0]))

    def nnz(self) -> int:
        return self.col.size(0)

    def row(self) -> Tensor:
        row = self.known_row
        return self._row() if row is None else row

    def rowptr(self) -> Tensor:
        rowptr = self.known_rowptr
        return self._rowptr() if rowptr is None else rowptr

    @_kept
    def _row(self) -> Tensor:
        rowptr = self.known_rowptr
        assert rowptr is not None
        return ptr2ind(rowptr, self.nnz())

    @_kept
    def _rowptr(self) -> Tensor:
        return ind2ptr(self.row(), self.sizes[0])

    @_kept
    def rowcount(self) -> Tensor:
        return self.rowptr().diff()

    @_kept
    def colcount(self) -> Tensor:
        return scatter_sum(torch.ones_like(self.col), 0, self.sizes[1], self.col, None, None)

    @_kept
    def colptr(self) -> Tensor:
        return self.transposed()[0]

    @_kept
    def csr2csc(self) -> Tensor:
        if self.can_transpose_pointers():
            if not is_scripting():
                if is_eager() and not self.has("transpose"):  # of which it would use a third
                    return group_index(self.col, self.sizes[1])[1]
            return self.transposed()[2]
        return index_sort(self.col, self.sizes[1])[1].to(self.col.dtype)

    @_kept
    def csc2csr(self) -> Tensor:
        return group_index(self.csr2csc(), self.nnz())[1]

    def transposed(self) -> tuple[Tensor, Tensor, Tensor]:
        """New tensors: colptr, the rows in column-major order, and csr2csc."""
        return transposed_pattern(self.rowptr(), self.col, self.sizes[1], self.cache())

    def can_transpose_pointers(self) -> bool:
        return self.known_rowptr is not None and has_room_for_pointers(self.sizes[1], self.col)

    def cache(self) -> Cache:
        """What an operator needs in order to reuse the transpose."""
        if not is_scripting():
            if not is_dynamo_compiling():
                return self
        return self.token

    @python_only
    def transpose(self) -> Transpose:
        return self.derived("transpose", self._compute_transpose)

    @python_only
    def _compute_transpose(self) -> Transpose:
        return transpose_of(self.rowptr(), self.col, self.sizes[1], None)

    @python_only
    def longest_row(self) -> int:
        """Counts a product on a GPU."""
        return self.derived("longest row", LongestRow).for_product(self.rowptr())

    @python_only
    def owns(self, rowptr: Tensor, col: Tensor, num_cols: int) -> bool:
        """Whether these are its own indices, and so hold what they always held."""
        if self.is_borrowed or self.known_rowptr is None or num_cols != self.sizes[1]:
            return False
        return is_same_memory(rowptr, self.known_rowptr) and is_same_memory(col, self.col)

    @python_only
    @with_typed_errors
    def prepare(self) -> None:
        """Computes now what products and their gradients need."""
        transpose = self.transpose()
        if self.col.is_cuda:
            self.derived("longest row", LongestRow).learn_now(self.rowptr())
            transpose.longest_row.learn_now(transpose.indices[0])
            self.share_with_cuda_graphs()

    @python_only
    def _like(self) -> Tensor:
        return self.col

    def array(self, name: str) -> Tensor:
        """The result of the method with that name, or `col`."""
        if name == "col":
            return self.col
        if name == "row" or name == "rowptr":
            return self.row() if name == "row" else self.rowptr()
        if name == "rowcount" or name == "colcount":
            return self.rowcount() if name == "rowcount" else self.colcount()
        if name == "colptr":
            return self.colptr()
        return self.csr2csc() if name == "csr2csc" else self.csc2csr()

    def has(self, name: str) -> bool:
        """Whether that array is at hand."""
        if name == "row" and self.known_row is not None:
            return True
        if not is_scripting():
            return self.has_derived(name)
        return False


def new_plan(
    row: Tensor | None, rowptr: Tensor | None, col: Tensor, sizes: tuple[int, int]
) -> Plan:
    plan = Plan(row, rowptr, col, sizes, lasting(new_token(col)))
    if not is_scripting():
        if col.is_cuda and is_eager():
            plan.is_captured = is_capturing(col)
            link_to_token(plan)
    return plan
