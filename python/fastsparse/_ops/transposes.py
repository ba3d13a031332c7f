"""Transposes a pattern once, however many copies, layers and epochs use it.

In eager mode the pattern's own TransposeCache travels with the call. Compiled, scripted and
transformed code can pass only tensors, so there an operator finds an earlier transpose by comparing
its indices with a copy of that transpose's source. Its `cache` argument, a token, permits this and
says how long to keep the result. No result depends on which token it is.
"""

from typing import TYPE_CHECKING, NamedTuple, Optional, TypeAlias

import torch
from torch import Tensor

from .._runtime.modes import has_storage, is_capturing
from .._runtime.streams import Handover
from .._runtime.torch_private import bare
from .by_contents import ByContents, same_indices, sketch
from .longest_row import UNKNOWN, LongestRow, spmm_measured
from .prepared import Reuse, can_prepare, prepare, spmm_prepared
from .reordered_values import ReorderedValues

_INT32_MAX = 2**31 - 1
_spmm_reordered = bare(torch.ops.fastsparse._spmm_reordered.default)


class TransposedIndices(NamedTuple):
    """int32 where that fits. They never leave the operators, so nobody can edit them."""

    colptr: Tensor
    row: Tensor
    order: Tensor  # the entry of the source at each position


class Transpose:
    """The transpose of one pattern."""

    def __init__(self, rowptr: Tensor, col: Tensor, num_cols: int) -> None:
        fits_int32 = max(rowptr.numel(), col.numel()) <= _INT32_MAX
        self.indices = TransposedIndices(
            *torch.ops.fastsparse.csr2csc.default(
                rowptr, col if fits_int32 else col.long(), num_cols, fits_int32
            )
        )
        self.reuse = Reuse()
        self.longest_row = LongestRow()
        self._values: ReorderedValues | None = None
        self._source: tuple[Tensor, Tensor] | None = None
        self._handover: Handover | None = None

    def multiply(self, value: Tensor | None, x: Tensor, wish: bool | None) -> Tensor:
        """`value` is in the order of the source. Nothing is recorded for autograd."""
        colptr, row, _ = self.indices
        order: Tensor | None = self.indices.order
        if row.is_cuda:
            longest = self.longest_row.for_product(colptr)
            return spmm_measured(colptr, row, order, value, x, False, longest)
        form = self.reuse.form
        if value is not None and value.ndim == 2:
            form = None
        elif form is None or wish is False:
            form = self.reuse.form_for(colptr, row, x, wish)
        if value is not None and self._values is not None:
            reordered = self._values.of(value)
            if reordered is not None:
                order, value = None, reordered
        if form is None:
            return _spmm_reordered(colptr, row, order, value, x)
        return spmm_prepared(form, colptr, row, order, value, x, False)

    def is_same_as(self, rowptr: Tensor, col: Tensor) -> bool:
        """On a CPU. True of its own source if that is symmetric."""
        return same_indices(rowptr, self.indices.colptr) and same_indices(col, self.indices.row)

    def prepare_for_reuse(self) -> None:
        """Called by whoever keeps it, on the stream that has computed it."""
        self._values = ReorderedValues(self.indices.order)
        if self.indices.row.is_cuda:
            self._handover = Handover([*self.indices, *(self._source or ())])

    def await_on_current_stream(self) -> None:
        if self._handover is not None:
            self._handover.await_on_current_stream()

    def await_on_host(self) -> None:
        if self._handover is not None:
            self._handover.await_on_host()

    def copy_source(self, rowptr: Tensor, col: Tensor) -> None:
        colptr, row, _ = self.indices
        if col.is_cpu and self.is_same_as(rowptr, col):
            self._source = colptr, row  # a symmetric pattern is its own copy
        else:
            dtype = row.dtype if colptr.numel() <= _INT32_MAX else torch.int64
            self._source = rowptr.to(dtype, copy=True), col.to(dtype, copy=True)

    def has_source(self, rowptr: Tensor, col: Tensor) -> bool:
        assert self._source is not None
        self.await_on_current_stream()
        return same_indices(rowptr, self._source[0]) and same_indices(col, self._source[1])


_SHARED: ByContents[Transpose] = ByContents()


def _find_by_contents(
    rowptr: Tensor, col: Tensor, num_cols: int, holder: Tensor | None
) -> Transpose:
    """A transpose that has to be computed is kept for as long as `holder`, if there is one."""
    key = sketch(col), rowptr.numel(), num_cols
    transpose = _SHARED.candidate(key)
    if transpose is None or not transpose.has_source(rowptr, col):
        transpose = Transpose(rowptr, col, num_cols)
        if holder is not None:
            transpose.copy_source(rowptr, col)
        transpose.prepare_for_reuse()
    if holder is not None:
        _SHARED.keep(key, transpose, holder)
    return transpose


class TransposeCache:
    """A pattern's transpose and prepared form, each computed when it is first worth it.

    Eager autograd nodes hold on to it. It stands for one state of the indices, which have these
    `versions`; an edit gives the pattern a new cache. `wish` says when to prepare, as for a Reuse.
    """

    def __init__(self, token: Tensor, versions: tuple[int, int], wish: bool | None) -> None:
        self.token = token
        self.versions = versions
        self.wish = wish
        self.reuse = Reuse()
        self._longest_row = LongestRow()
        self._transpose: Transpose | None = None
        # A CUDA graph keeps the addresses it has read, so it may only use what the user has asked
        # to keep, and that lives as long as this cache and its successors.
        self._pinned: Transpose | None = None

    def successor(self, versions: tuple[int, int]) -> "TransposeCache":
        cache = TransposeCache(self.token, versions, self.wish)
        cache._pinned = self._pinned
        return cache

    def get(self, rowptr: Tensor, col: Tensor, num_cols: int) -> Transpose:
        transpose = self._transpose
        if is_capturing(col):
            if transpose is not None and transpose is self._pinned:
                return transpose
            return Transpose(rowptr, col, num_cols)
        if transpose is not None:
            transpose.await_on_current_stream()
            return transpose
        if col.is_cpu and len(_SHARED) > 0:  # compiled code may have computed it
            transpose = _find_by_contents(rowptr, col, num_cols, None)
        else:
            transpose = Transpose(rowptr, col, num_cols)
            transpose.prepare_for_reuse()
        self._transpose = transpose
        self._share_form(rowptr, col)
        return transpose

    def longest_row(self, rowptr: Tensor) -> int:
        """Counts a product on a GPU."""
        is_pinned = self._pinned is not None and self._pinned is self._transpose
        if not is_pinned and is_capturing(rowptr):
            return UNKNOWN
        return self._longest_row.for_product(rowptr)

    def form_for(self, rowptr: Tensor, col: Tensor, x: Tensor) -> Tensor | None:
        """Counts a product with `x`, and prepares the pattern once that is due."""
        if self.reuse.form is None:
            # Nothing tells of an edit of an inference tensor, so only the user can vouch for one.
            if self.wish is None and (col.is_inference() or rowptr.is_inference()):
                return None
            if self.reuse.form_for(rowptr, col, x, self.wish) is not None:
                self._share_form(rowptr, col)
        return self.reuse.form

    def set_wish(self, wish: bool, rowptr: Tensor, col: Tensor, num_cols: int) -> None:
        self.wish = wish
        if not wish:
            self.reuse = Reuse()
            if self._transpose is not None:
                self._transpose.reuse = Reuse()
        elif self.reuse.form is None and can_prepare(rowptr, col, num_cols):
            self.reuse.form = prepare(rowptr, col, num_cols)
            self._share_form(rowptr, col)

    def _share_form(self, rowptr: Tensor, col: Tensor) -> None:
        """A symmetric pattern needs one form for both directions."""
        form, transpose = self.reuse.form, self._transpose
        if form is not None and transpose is not None and transpose.is_same_as(rowptr, col):
            transpose.reuse.form = form

    def pin(self, rowptr: Tensor, col: Tensor, num_cols: int) -> None:
        """Fills the cache now, and lets captured calls read it."""
        transpose = self.get(rowptr, col, num_cols)
        transpose.await_on_host()
        if col.is_cuda:
            self._longest_row.learn_now(rowptr)
            transpose.longest_row.learn_now(transpose.indices.colptr)
        self._pinned = transpose


if TYPE_CHECKING:
    Cache: TypeAlias = TransposeCache | Tensor | None
else:
    Cache = Optional[Tensor]  # noqa: UP045 - all that TorchScript ever sees


def new_token(col: Tensor) -> Tensor:
    """A tensor that stands for the lifetime of a pattern. What it holds is never read."""
    return col.new_empty(1, dtype=torch.uint8)


def transpose_of(rowptr: Tensor, col: Tensor, num_cols: int, cache: Cache) -> Transpose:
    if isinstance(cache, TransposeCache):
        return cache.get(rowptr, col, num_cols)
    if cache is None or not has_storage(col) or is_capturing(col):
        return Transpose(rowptr, col, num_cols)
    return _find_by_contents(rowptr, col, num_cols, cache)
