"""The saved form of a storage; docs/architecture.md describes it."""

from typing import Any, NamedTuple

from torch import Tensor

from .arguments import axis_size, entry_values, index_vector, sized_index

# torch_sparse's files have no version, and the same fields beside their caches.
FORMAT_VERSION = 1


class SavedState(NamedTuple):
    row: Tensor | None
    rowptr: Tensor | None
    col: Tensor
    value: Tensor | None
    sparse_sizes: tuple[int, int]

    def to_dict(self) -> dict[str, Any]:
        return {"_format": FORMAT_VERSION} | {f"_{k}": v for k, v in self._asdict().items()}

    @staticmethod
    def from_dict(state: dict[str, Any]) -> "SavedState":
        """Checks shapes only: torch.load may fill the tensors after the object is built.

        Their contents need no check here, as no kernel trusts them.
        """
        version = state.get("_format", FORMAT_VERSION)
        if version != FORMAT_VERSION:
            raise ValueError(
                f"this SparseTensor was saved in format {version}, but this release of fastsparse "
                f"reads formats up to {FORMAT_VERSION}; upgrade fastsparse"
            )
        if state.get("_row") is None and state.get("_rowptr") is None:
            raise ValueError("the saved SparseTensor has neither row nor rowptr")
        col = index_vector(state["_col"], "col", state["_col"])
        num_rows, num_cols = (axis_size(int(size), col) for size in state["_sparse_sizes"])
        return SavedState(
            sized_index(state.get("_row"), "row", col.numel(), col),
            sized_index(state.get("_rowptr"), "rowptr", num_rows + 1, col),
            col,
            entry_values(state.get("_value"), col),
            (num_rows, num_cols),
        )
