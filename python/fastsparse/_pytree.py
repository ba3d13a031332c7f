"""Makes SparseTensor a pytree node, so that torch.export and torch.func take it as an argument."""

from collections.abc import Iterable
from typing import Any

from ._sparse.saved_state import SavedState
from ._torch_private import register_pytree_node
from .storage import SparseStorage
from .tensor import SparseTensor

# Exported programs store this name and depend on the order of the leaves.
_SAVED_NAME = "fastsparse.SparseTensor"
_LEAVES = ("rowptr", "col", "value", "cache", "num_rows", "num_cols")


def _flatten(matrix: SparseTensor) -> list[Any]:
    storage = matrix.storage
    rowptr = storage._row_pointers() if storage.has_row() else storage._pointers
    return [rowptr, storage._col, storage._value, storage._cache, *storage._sparse_sizes]


def _unflatten(leaves: Iterable[Any]) -> SparseTensor:
    """Checks nothing, since transforms also pass placeholders."""
    rowptr, col, value, cache, num_rows, num_cols = leaves
    storage = object.__new__(SparseStorage)
    storage._restore(SavedState(None, rowptr, col, value, (num_rows, num_cols)), cache)
    return SparseTensor.from_storage(storage)


def register() -> None:
    register_pytree_node(SparseTensor, _SAVED_NAME, _LEAVES, _flatten, _unflatten)
