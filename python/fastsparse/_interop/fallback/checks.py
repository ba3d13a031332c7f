"""Checks of the indices that a decomposition takes. Such devices trap on a bad one, or miss it."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from ..._ops.shapes import node_axis
from ..._runtime.errors import IndexRangeError


def _check_index(index: Tensor, bound: int, name: str) -> None:
    for extreme in (int(index.min()), int(index.max())) if index.numel() > 0 else ():
        if not 0 <= extreme < bound:
            raise IndexRangeError(f"fastsparse: {name} holds {extreme}, outside [0, {bound})")


def _check_groups(
    length: int, size: int, index: Tensor | None = None, ptr: Tensor | None = None, *_: Any
) -> None:
    if index is not None:
        if index.numel() != length:
            raise ValueError(f"fastsparse: index has {index.numel()} elements, not {length}")
        _check_index(index, size, "index")
        return
    if ptr is None or ptr.numel() != size + 1:
        raise ValueError(f"fastsparse: {size} groups need an index or {size + 1} pointers")
    _check_index(ptr, length + 1, "indptr")
    if bool((ptr.diff() < 0).any()):
        raise ValueError("fastsparse: indptr must not decrease")


def _check_scatter(src: Tensor, dim: int, size: int, *groups: Any) -> None:
    _check_groups(src.size(dim), size, *groups)


def _check_gather(src: Tensor, dim: int, size: int, *groups: Any) -> None:
    _check_groups(size, src.size(dim), *groups)


def _check_pattern(rowptr: Tensor, col: Tensor, x: Tensor, heads: bool) -> None:
    _check_index(col, x.size(node_axis(x.dim(), heads)), "col")
    _check_groups(col.numel(), rowptr.numel() - 1, None, rowptr)


def _check_spmm(rowptr: Tensor, col: Tensor, value: Tensor | None, x: Tensor, *_: Any) -> None:
    _check_pattern(rowptr, col, x, value is not None and value.dim() == 2)


def _check_unsorted(row: Tensor, col: Tensor, value: Tensor, x: Tensor, num_rows: int) -> None:
    _check_index(row, num_rows, "row")
    _check_index(col, x.size(node_axis(x.dim(), False)), "col")


def _check_sddmm(
    rowptr: Tensor, col: Tensor, a: Tensor, b: Tensor, heads: bool = False, *_: Any
) -> None:
    _check_pattern(rowptr, col, b, heads)


_REDUCTIONS = ("sum", "mean", "min", "max")

# The operators that stay on the device.
CHECKS: dict[str, Callable[..., None]] = {
    **{f"scatter_{name}": _check_scatter for name in _REDUCTIONS},
    **{f"spmm_{name}": _check_spmm for name in _REDUCTIONS},
    "_spmm": _check_spmm,
    "_spmm_unsorted": _check_unsorted,
    "gather": _check_gather,
    "sddmm": _check_sddmm,
}
