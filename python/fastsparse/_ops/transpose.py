"""Transposes a pattern once, however many copies, layers and epochs use it.

The transposes live in a weak table, out of sight of compilers and serialisers. The key is a token:
a one-byte tensor that a storage creates with its pattern and shares with its copies. `col` could
not serve, because Inductor reuses a dead buffer for other indices under the same identity, whereas
only `_new_cache` ever makes a token.
"""

from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from .. import _torch_private as private
from .library import fake, python_operator
from .reordered_values import ReorderedValues

Transpose = tuple[Tensor, Tensor, Tensor]  # colptr, row, and the permutation of the entries

_INT32_MAX = 2**31 - 1


@dataclass
class _Entry:
    source: tuple[int, ...]
    transpose: Transpose
    values: ReorderedValues
    # A CUDA graph keeps the addresses it has read, so it may only use what the user asked to keep.
    is_pinned: bool = False
    filled: torch.cuda.Event | None = None
    streams: set[torch.cuda.Stream] = field(default_factory=set)

    def order_on_current_stream(self) -> None:
        stream = torch.cuda.current_stream(self.transpose[0].device)
        if stream in self.streams:
            return
        self.streams.add(stream)
        if self.filled is None:
            self.filled = stream.record_event()
            return
        stream.wait_event(self.filled)
        for tensor in self.transpose:
            tensor.record_stream(stream)


_ENTRIES: WeakKeyDictionary[torch.UntypedStorage, _Entry] = WeakKeyDictionary()


def is_capturing(tensor: Tensor) -> bool:
    if not tensor.is_cuda:
        return False
    with torch.cuda.device(tensor.device):
        return torch.cuda.is_current_stream_capturing()


def has_storage(tensor: Tensor) -> bool:
    return tensor.is_cpu or tensor.device.type not in ("xla", "lazy")


def _transpose(rowptr: Tensor, col: Tensor, num_cols: int) -> Transpose:
    fits_int32 = max(rowptr.numel(), col.numel()) <= _INT32_MAX
    return torch.ops.fastsparse.csr2csc.default(
        rowptr, col if fits_int32 else col.long(), num_cols, fits_int32
    )


def _entry_for(rowptr: Tensor, col: Tensor, num_cols: int, cache: Tensor | None) -> _Entry | None:
    """None where the cache may not be used."""
    if cache is None or not has_storage(cache):
        return None
    versions = private.version_of(rowptr), private.version_of(col)
    source = (num_cols, rowptr.numel(), col.numel(), *versions)
    entry = _ENTRIES.get(cache.untyped_storage())
    if entry is not None and entry.source != source:
        entry = None
    if is_capturing(col):
        return entry if entry and entry.is_pinned else None
    if entry is None:
        transpose = _transpose(rowptr, col, num_cols)
        entry = _Entry(source, transpose, ReorderedValues(transpose[2]))
        _ENTRIES[cache.untyped_storage()] = entry
    if col.is_cuda:
        entry.order_on_current_stream()
    return entry


def cached_transpose(rowptr: Tensor, col: Tensor, num_cols: int, cache: Tensor | None) -> Transpose:
    """The result must not leave the operator that asked for it."""
    entry = _entry_for(rowptr, col, num_cols, cache)
    return entry.transpose if entry else _transpose(rowptr, col, num_cols)


def cached_transpose_with_values(
    rowptr: Tensor, col: Tensor, value: Tensor | None, num_cols: int, cache: Tensor | None
) -> tuple[Tensor, Tensor, Tensor | None, Tensor | None]:
    """The same and the values, without the permutation if it has been applied to them."""
    entry = _entry_for(rowptr, col, num_cols, cache)
    colptr, row, order = entry.transpose if entry else _transpose(rowptr, col, num_cols)
    reordered = entry.values.of(value) if entry and value is not None else None
    return (colptr, row, order, value) if reordered is None else (colptr, row, None, reordered)


def pin_transpose(rowptr: Tensor, col: Tensor, num_cols: int, cache: Tensor) -> None:
    """Fills the cache now, and lets captured calls read it."""
    if not has_storage(cache):
        return
    cached_transpose(rowptr, col, num_cols, cache)
    entry = _ENTRIES[cache.untyped_storage()]
    if entry.filled is not None:
        # A captured stream cannot wait for an event from outside the capture.
        entry.filled.synchronize()
    entry.is_pinned = True


@fake("_new_cache")
@python_operator("_new_cache(Tensor rows, Tensor col) -> Tensor")
def _new_cache(rows: Tensor, col: Tensor) -> Tensor:
    """Takes the pattern, so that a compiler merges only the calls for one pattern."""
    return col.new_empty(1, dtype=torch.uint8)


@python_operator(
    "_transposed_pattern(Tensor rowptr, Tensor col, SymInt num_cols, Tensor? cache)"
    " -> (Tensor, Tensor, Tensor)"
)
def _transposed_pattern(
    rowptr: Tensor, col: Tensor, num_cols: int, cache: Tensor | None
) -> Transpose:
    colptr, row, order = cached_transpose(rowptr, col, num_cols, cache)
    if row.element_size() > col.element_size():
        raise ValueError("the transpose holds indices past int32; pass int64 indices")
    return colptr.to(col, copy=True), row.to(col, copy=True), order.to(col, copy=True)


@fake("_transposed_pattern")
def _fake_transposed_pattern(
    rowptr: Tensor, col: Tensor, num_cols: int, cache: Tensor | None
) -> Transpose:
    return col.new_empty(num_cols + 1), col.new_empty(col.shape), col.new_empty(col.shape)
