"""The transposed indices, for callers who keep them."""

from __future__ import annotations

import torch
from torch import Tensor

from .cache import Cache
from .registration.derivatives import call_with_cache
from .registration.library import fake, python_operator
from .registration.recording import calls_operators
from .transposes import transpose_of


@python_operator(
    "_transposed_pattern(Tensor rowptr, Tensor col, SymInt num_cols, Tensor? cache)"
    " -> (Tensor, Tensor, Tensor)"
)
def _kernel(
    rowptr: Tensor, col: Tensor, num_cols: int, cache: Cache
) -> tuple[Tensor, Tensor, Tensor]:
    colptr, row, order = transpose_of(rowptr, col, num_cols, cache).indices
    if row.element_size() > col.element_size():
        raise ValueError("the transpose holds indices past int32; pass int64 indices")
    return colptr.to(col, copy=True), row.to(col, copy=True), order.to(col, copy=True)


@fake("_transposed_pattern")
def _fake(
    rowptr: Tensor, col: Tensor, num_cols: int, cache: Cache
) -> tuple[Tensor, Tensor, Tensor]:
    return col.new_empty(num_cols + 1), col.new_empty(col.shape), col.new_empty(col.shape)


@calls_operators
def transposed_pattern(
    rowptr: Tensor, col: Tensor, num_cols: int, cache: Cache
) -> tuple[Tensor, Tensor, Tensor]:
    """colptr, the rows in column-major order, and csr2csc: copies, in the dtype of `col`."""
    if not torch.jit.is_scripting():
        operator = torch.ops.fastsparse._transposed_pattern
        return call_with_cache(operator, _kernel, rowptr, col, num_cols, cache)
    return torch.ops.fastsparse._transposed_pattern(rowptr, col, num_cols, cache)
