"""The one owner of a matrix's indices, its sizes and all that is derived from them."""

from __future__ import annotations

import copy
from collections.abc import Callable

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torch.jit import is_scripting

from .._ops.gather import scatter_sum
from .._ops.indices import ind2ptr, ptr2ind
from .._ops.sort import group_index, index_sort
from .._ops.transposed_pattern import transposed_pattern
from .._ops.transposes import Cache, TransposeCache, new_token
from .._runtime.errors import with_typed_errors
from .._runtime.modes import can_keep, is_capturing, is_eager, lasting
from .._runtime.streams import Handover
from .._runtime.torch_private import version_of
from .._runtime.torchscript import OptionalIndices, python_only

TensorMap = Callable[[Tensor], Tensor]


def has_room_for_pointers(size: int, index: Tensor) -> bool:
    """False for an axis so long and empty that a pointer per position might not fit in memory."""
    return size <= 1 << 24 or size <= 16 * index.numel()


class Plan:
    """Entries in row-major order, given by `col` and by the rows, their pointers or both.

    Matrices that share indices share this object, so they transpose once and `forget` reaches them
    all. A method computes its array when first asked, and keeps it in the `known_` field where the
    torch mode allows. The constructor reads no tensor, since transforms pass it placeholders.
    """

    transpose_cache = None
    _handover = None  # of the arrays that were computed on a GPU when first asked for
    _is_filled = False
    wish_to_prepare = None

    def __init__(
        self,
        row: Tensor | None,
        rowptr: Tensor | None,
        col: Tensor,
        sizes: tuple[int, int],
        token: Tensor,
    ) -> None:
        self.col = col
        self.sizes = sizes
        self.token = token
        self.known_row = row
        self.known_rowptr = rowptr
        # A copy of the pointers from when both forms first existed. It tells which one was edited.
        self.unedited_rowptr = torch.jit.annotate(Tensor | None, None)
        # torch_sparse has no pointers until they are asked for, and `has_rowptr` tells that.
        self.shows_rowptr = rowptr is not None
        self.known_rowcount = torch.jit.annotate(Tensor | None, None)
        self.known_colptr = torch.jit.annotate(Tensor | None, None)
        self.known_colcount = torch.jit.annotate(Tensor | None, None)
        self.known_csr2csc = torch.jit.annotate(Tensor | None, None)
        self.known_csc2csr = torch.jit.annotate(Tensor | None, None)

    def nnz(self) -> int:
        return self.col.size(0)

    def add_pointers(self) -> None:
        """Kernels need them, and code that is compiled should not depend on whether they exist."""
        row, rowptr = self.known_row, self.known_rowptr
        if row is None:
            return
        if rowptr is not None:
            self._keep_both(row, rowptr)
        elif has_room_for_pointers(self.sizes[0], row):
            self._keep_both(row, lasting(ind2ptr(row, self.sizes[0])))

    def _keep_both(self, row: Tensor, rowptr: Tensor) -> None:
        self.known_row = row
        self.known_rowptr = rowptr
        self.unedited_rowptr = rowptr.clone()

    def _kept(self, tensor: Tensor) -> Tensor:
        """Readies an array that has just been computed for later calls, in any mode and stream."""
        tensor = lasting(tensor)
        if not is_scripting():
            if tensor.is_cuda:
                self._can_reuse()
                self._handover = Handover([tensor, *self.tensors().values()])
        return tensor

    def _can_reuse(self) -> bool:
        """Orders this stream after those that computed the kept arrays, unless it is captured."""
        if not is_scripting():
            if is_eager() and self._handover is not None:
                if is_capturing(self.col):
                    return self._is_filled
                self._handover.await_on_current_stream()
        return True

    def row(self) -> Tensor:
        row = self.known_row
        if row is None:
            rowptr = self.known_rowptr
            assert rowptr is not None
            row = ptr2ind(rowptr, self.nnz())
            if can_keep(row):
                row = self._kept(row)
                self._keep_both(row, rowptr)
        else:
            self._can_reuse()  # rows outlive `forget`, so a CUDA graph may always read them
        return row

    def row_whatever_col(self) -> Tensor:
        """`row()`, even if columns of another length have been assigned already."""
        row = self.known_row
        return ptr2ind(self.rowptr(), int(self.rowptr()[-1])) if row is None else row

    def rowptr(self) -> Tensor:
        rowptr = self.known_rowptr
        if rowptr is None:
            row = self.row()
            rowptr = ind2ptr(row, self.sizes[0])
            if can_keep(rowptr):
                rowptr = lasting(rowptr)
                self._keep_both(row, rowptr)
        return rowptr

    def cache(self) -> Cache:
        """What an operator needs in order to reuse the transpose."""
        if not is_scripting():
            if not is_dynamo_compiling():
                return self._own_cache()
        return self.token

    @python_only
    def _own_cache(self) -> TransposeCache:
        cache, versions = self.transpose_cache, self.versions()
        if cache is None:
            cache = self.transpose_cache = TransposeCache(
                self.token, versions, self.wish_to_prepare
            )
        elif cache.versions != versions:
            cache = self.transpose_cache = cache.successor(versions)
        return cache

    @python_only
    def versions(self) -> tuple[int, int]:
        rowptr = self.known_rowptr
        return 0 if rowptr is None else version_of(rowptr), version_of(self.col)

    @python_only
    @with_typed_errors
    def prepare(self, wish: bool) -> None:
        if can_keep(self.col):
            self.wish_to_prepare = wish
            self._own_cache().set_wish(wish, self.rowptr(), self.col, self.sizes[1])

    def transposed(self) -> tuple[Tensor, Tensor, Tensor]:
        """colptr, the rows in column-major order, and csr2csc."""
        return transposed_pattern(self.rowptr(), self.col, self.sizes[1], self.cache())

    def can_transpose_pointers(self) -> bool:
        return self.known_rowptr is not None and has_room_for_pointers(self.sizes[1], self.col)

    def rowcount(self) -> Tensor:
        rowcount = self.known_rowcount
        if rowcount is None or not self._can_reuse():
            rowcount = self.rowptr().diff()
            if can_keep(rowcount):
                rowcount = self._kept(rowcount)
                self.known_rowcount = rowcount
        return rowcount

    def colptr(self) -> Tensor:
        colptr = self.known_colptr
        if colptr is None or not self._can_reuse():
            colptr = self.transposed()[0]
            if can_keep(colptr):
                colptr = self._kept(colptr)
                self.known_colptr = colptr
        return colptr

    def colcount(self) -> Tensor:
        colcount = self.known_colcount
        if colcount is None or not self._can_reuse():
            colcount = scatter_sum(
                torch.ones_like(self.col), 0, self.sizes[1], self.col, None, None
            )
            if can_keep(colcount):
                colcount = self._kept(colcount)
                self.known_colcount = colcount
        return colcount

    def csr2csc(self) -> Tensor:
        order = self.known_csr2csc
        if order is None or not self._can_reuse():
            if has_room_for_pointers(self.sizes[1], self.col):
                order = group_index(self.col, self.sizes[1])[1]
            else:
                order = index_sort(self.col, self.sizes[1])[1].to(self.col.dtype)
            if can_keep(order):
                order = self._kept(order)
                self.known_csr2csc = order
        return order

    def csc2csr(self) -> Tensor:
        inverse = self.known_csc2csr
        if inverse is None or not self._can_reuse():
            inverse = group_index(self.csr2csc(), self.nnz())[1]
            if can_keep(inverse):
                inverse = self._kept(inverse)
                self.known_csc2csr = inverse
        return inverse

    def known_keys(self) -> list[str]:
        known = {
            "rowcount": self.known_rowcount is not None,
            "colptr": self.known_colptr is not None,
            "colcount": self.known_colcount is not None,
            "csr2csc": self.known_csr2csc is not None,
            "csc2csr": self.known_csc2csr is not None,
        }
        keys: list[str] = []
        for key, is_known in known.items():
            if is_known:
                keys.append(key)
        return keys

    def fill(self) -> None:
        """Computes everything now, and lets CUDA graphs read the transpose."""
        self.row()
        self.rowcount()
        self.colptr()
        self.colcount()
        self.csc2csr()
        self.shows_rowptr = True
        if not is_scripting() and can_keep(self.col):
            self._own_cache().pin(self.rowptr(), self.col, self.sizes[1])
            self._is_filled = True
            if self._handover is not None:
                self._handover.await_on_host()

    def edited_rows(self) -> OptionalIndices:
        """The rows and their pointers, of which one follows the other if that has been edited."""
        row, rowptr, unedited = self.known_row, self.known_rowptr, self.unedited_rowptr
        if row is None or rowptr is None or unedited is None or row.is_meta:
            return row, rowptr
        of_row = ind2ptr(row, self.sizes[0])
        if torch.equal(of_row, rowptr):
            return row, rowptr
        if torch.equal(rowptr, unedited):
            return row, lasting(of_row)
        if torch.equal(of_row, unedited):
            return None, rowptr
        raise ValueError("row and rowptr were both edited, and describe different matrices")

    def forget(self) -> None:
        """Drops all that was derived, and takes the indices as they now are."""
        self._can_reuse()
        self.known_row, self.known_rowptr = self.edited_rows()
        self.add_pointers()
        self.token = lasting(new_token(self.col))
        self.known_rowcount = None
        self.known_colptr = None
        self.known_colcount = None
        self.known_csr2csc = None
        self.known_csc2csr = None
        if not is_scripting():
            self.transpose_cache, self._handover, self._is_filled = None, None, False

    @python_only
    def map(self, function: TensorMap) -> Plan:
        """The same pattern with `function`, a copy or a move, applied to each of its tensors."""
        self._can_reuse()
        out = copy.copy(self)
        vars(out).update({name: function(t) for name, t in self.tensors().items()})
        out.token, out.transpose_cache = new_token(out.col), None
        out._handover, out._is_filled = None, False
        return out

    @python_only
    def tensors(self) -> dict[str, Tensor]:
        fields = vars(self).items()
        return {name: t for name, t in fields if isinstance(t, Tensor) and name != "token"}
