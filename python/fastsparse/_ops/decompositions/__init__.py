"""Operators in plain PyTorch, with the results of the native kernels.

They use only what ONNX has a standard operator for, and never read a tensor or branch on a size.
So they check no index, beyond making sure that torch or the ONNX runtime will refuse a bad one.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from . import groups, indices, products

# Each takes its operator's arguments.
DECOMPOSITIONS: dict[str, Callable[..., Any]] = {
    **{f"scatter_{name}": partial(groups.scatter, name) for name in groups.REDUCTIONS},
    **{f"spmm_{name}": partial(products.spmm, name) for name in ("sum", "mean", "min", "max")},
    "gather": groups.gather,
    "sddmm": products.sddmm,
    "spmm_transposed": products.spmm_transposed,
    "_spmm": products.spmm_linear,
    "_spmm_unsorted": products.spmm_unsorted,
    "ind2ptr": indices.ind2ptr,
    "ptr2ind": indices.ptr2ind,
    "group_index": indices.group_index,
    "index_sort": indices.index_sort,
    "sort_entries": indices.sort_entries,
    "_flatten_index": indices.flatten_index,
    "_transposed_pattern": indices.transposed_pattern,
}
