"""The spellings of a gather, each of which starts a message."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..checks import (
    axis_of,
    index_of,
    require,
    require_dense,
    require_large,
    unexpanded_index,
)
from ..message import Message, is_row_major
from ..programs.operands import Operand
from .table import ALLOCATING, functions_named, rule
from .views import view_of

ALLOCATING.update(functions_named("index_select"), functions_named("gather"))
ALLOCATING.update([Tensor.__getitem__, functional.embedding])


def gather(x: Any, dim: Any, index: Any, is_subscript: bool = False) -> Message:
    require(not isinstance(x, Message), "it selects edges")
    require_dense(x)
    is_gather = isinstance(index, Tensor) and index.dim() > 0 and index.dtype != torch.bool
    require(is_gather and x.dim() > 1, "")
    require(x.is_floating_point(), "the features are not floating numbers")
    axis = axis_of(dim, x.dim())
    width = math.prod(x.shape[:axis] + x.shape[axis + 1 :])
    require_large(index.numel(), x.size(axis), width, x.is_cuda)
    require(not is_subscript or is_row_major(x), "an operand is transposed")
    by = index_of(index, x.size(axis), x, is_subscript)
    return Message.read(Operand.snapshot(x, axis, by), index.size(0))


@rule("index_select", on_tensors=True)
def _index_select(x: Any, dim: Any, index: Any) -> Message:
    return gather(x, dim, index)


@rule(torch.gather, Tensor.gather, on_tensors=True)
def _gather(x: Any, dim: Any, index: Any) -> Message:
    require(not isinstance(x, Message) and index.dtype == torch.int64, "")
    return gather(x, dim, unexpanded_index(index, axis_of(dim, x.dim()), x.shape))


@rule(functional.embedding, on_tensors=True)
def _embedding(
    index: Any,
    weight: Any,
    padding_idx: Any = None,
    max_norm: Any = None,
    norm_type: Any = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Message:
    is_plain = padding_idx is None and max_norm is None and not (scale_grad_by_freq or sparse)
    require(is_plain and len(weight.shape) == 2, "the embedding has options")
    return gather(weight, 0, index)


# Not its overload, which exported programs name: they must run without Python.
@rule(torch.ops.fastsparse.gather, on_tensors=True)
def _gather_groups(
    src: Any, dim: Any, size: Any, index: Any, ptr: Any = None, order: Any = None
) -> Message:
    require(ptr is None, "it has pointers")
    return gather(src, dim, index)


@rule(Tensor.__getitem__, on_tensors=True)
def _subscript(x: Any, key: Any) -> Any:
    if isinstance(x, Message):
        return view_of(Tensor.__getitem__, x, key)
    keys = key if type(key) is tuple else (key,)
    others = [at for at, each in enumerate(keys) if not _keeps_axes(each)]
    require(len(others) == 1 and isinstance(keys[others[0]], Tensor), "")
    before, index, after = keys[: others[0]], keys[others[0]], keys[others[0] + 1 :]
    dim = -1 - len(after) if any(each is ... for each in before) else len(before)
    return gather(x if len(keys) == 1 else x[(*before, slice(None), *after)], dim, index, True)


def _keeps_axes(key: Any) -> bool:
    return key is None or key is ... or isinstance(key, slice)
