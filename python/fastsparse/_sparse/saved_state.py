"""The saved form of a matrix; docs/architecture.md describes it."""

from typing import Any

from torch import is_tensor

from .build import assemble
from .matrix import Matrix

# torch_sparse's files have no version, and the same fields beside their caches.
FORMAT_VERSION = 1


def to_state(matrix: Matrix) -> dict[str, Any]:
    rowptr = matrix.plan.known_rowptr
    return {
        "_format": FORMAT_VERSION,
        "_row": matrix.plan.row() if rowptr is None else None,
        "_rowptr": rowptr,
        "_col": matrix.plan.col,
        "_value": matrix.value,
        "_sparse_sizes": matrix.plan.sizes,
    }


def from_state(state: dict[str, Any]) -> Matrix:
    """Checks shapes only: torch.load may fill the tensors after the object is built.

    Their contents need no check here, as no kernel trusts them. Rows that come with pointers are
    left out, so that the two cannot disagree.
    """
    version = state.get("_format", FORMAT_VERSION)
    if version != FORMAT_VERSION:
        raise ValueError(
            f"this SparseTensor was saved in format {version}, but this release of fastsparse "
            f"reads formats up to {FORMAT_VERSION}; upgrade fastsparse"
        )
    rowptr = state.get("_rowptr")
    row = state.get("_row") if rowptr is None else None
    if row is None and rowptr is None:
        raise ValueError("the saved SparseTensor has neither row nor rowptr")
    num_rows, num_cols = map(int, state["_sparse_sizes"])
    # As aliases, the indices show by their storage whether anything else in the file holds them.
    row, rowptr, col = (t.detach() if is_tensor(t) else t for t in (row, rowptr, state["_col"]))
    return assemble(row, rowptr, col, state.get("_value"), (num_rows, num_cols))
