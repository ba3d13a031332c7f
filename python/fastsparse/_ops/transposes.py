"""The transpose that an operator needs for a gradient.

In eager mode it comes from the plan. Compiled, scripted and transformed code can pass only tensors,
and an operator cannot go by their identity, storage or version: tracers pool equal constants, vmap
and offloading hooks make views of one storage, and CUDA graphs replay through fixed buffers. So
there it compares its indices with a copy of those of an earlier transpose. Its `cache` argument, a
token, permits this and says how long to keep the result. No result depends on which token it is.

A GPU would have to be waited for to compare. There the token leads to a plan, whose transpose
serves if the indices are the plan's own memory, which nothing writes. Any others are transposed.
"""

from collections.abc import Hashable
from weakref import ReferenceType, WeakKeyDictionary, WeakValueDictionary, ref

import torch
from torch import Tensor

from .._runtime.modes import is_capturing
from .._runtime.torch_private import bare
from .cache import Cache, PlanInterface
from .compare import same_indices, sketch
from .longest_row import LongestRow
from .registration.library import LIBRARY
from .reordered_values import ReorderedGpuValues, ReorderedValues

_INT32_MAX = 2**31 - 1

# It is only called where autograd has nothing to record.
LIBRARY.impl("_spmm", torch.library.fallthrough_kernel, "Autograd")
spmm_kernel = bare(torch.ops.fastsparse._spmm.default)


class Transpose:
    """`indices` are colptr, the rows, and the source's entry at each position; int32 if it fits."""

    def __init__(self, rowptr: Tensor, col: Tensor, num_cols: int) -> None:
        fits_int32 = max(rowptr.numel(), col.numel()) <= _INT32_MAX
        self.indices: tuple[Tensor, Tensor, Tensor] = torch.ops.fastsparse.csr2csc.default(
            rowptr, col if fits_int32 else col.long(), num_cols, fits_int32
        )
        self.longest_row = LongestRow()
        self._values = ReorderedValues(self.indices[2])
        self._gpu_values = ReorderedGpuValues(self.indices[2])

    def multiply(self, value: Tensor | None, x: Tensor) -> Tensor:
        """`value` is in the order of the source. Nothing is recorded for autograd."""
        colptr, row, order = self.indices
        if value is not None and (reordered := self._values.of(value)) is not None:
            return spmm_kernel(colptr, row, reordered, x)
        if not row.is_cuda:
            return spmm_kernel(colptr, row, value, x, False, order)
        longest = self.longest_row.for_product(colptr)
        kept = None if value is None else self._gpu_values.of(value, x)
        return spmm_kernel(colptr, row, value, x, False, order, longest, kept)


class _Kept:
    """A transpose on the CPU, and a copy of the indices that it was made from."""

    def __init__(self, rowptr: Tensor, col: Tensor, num_cols: int) -> None:
        self.transpose = Transpose(rowptr, col, num_cols)
        self._source = self.transpose.indices[:2]  # right for a symmetric pattern
        if not self.is_of(rowptr, col):
            dtype = self._source[1].dtype if num_cols < _INT32_MAX else torch.int64
            self._source = rowptr.to(dtype, copy=True), col.to(dtype, copy=True)

    def is_of(self, rowptr: Tensor, col: Tensor) -> bool:
        return all(map(same_indices, (rowptr, col), self._source))


_BY_SKETCH: WeakValueDictionary[Hashable, _Kept] = WeakValueDictionary()
# Decides only when a transpose is freed.
_BY_TOKEN: WeakKeyDictionary[torch.UntypedStorage, _Kept] = WeakKeyDictionary()
_GPU_PLANS: WeakKeyDictionary[torch.UntypedStorage, ReferenceType[PlanInterface]] = (
    WeakKeyDictionary()
)


def link_to_token(plan: PlanInterface) -> None:
    """For a plan on a GPU."""
    _GPU_PLANS[plan.token.untyped_storage()] = ref(plan)


def _find(rowptr: Tensor, col: Tensor, num_cols: int) -> tuple[Hashable, _Kept | None]:
    key = sketch(col), rowptr.numel(), num_cols
    kept = _BY_SKETCH.get(key)
    return key, kept if kept is not None and kept.is_of(rowptr, col) else None


def transpose_of(rowptr: Tensor, col: Tensor, num_cols: int, cache: Cache) -> Transpose:
    if isinstance(cache, PlanInterface):
        return cache.transpose()
    if col.is_cpu:
        if cache is not None:
            key, kept = _find(rowptr, col, num_cols)
            kept = kept or _Kept(rowptr, col, num_cols)
            _BY_SKETCH[key] = _BY_TOKEN[cache.untyped_storage()] = kept
            return kept.transpose
        if len(_BY_SKETCH) > 0 and (kept := _find(rowptr, col, num_cols)[1]):
            return kept.transpose  # which compiled code has computed
    elif cache is not None and col.is_cuda and not is_capturing(col):
        link = _GPU_PLANS.get(cache.untyped_storage())
        if link is not None and (plan := link()) is not None and plan.owns(rowptr, col, num_cols):
            return plan.transpose()
    return Transpose(rowptr, col, num_cols)
