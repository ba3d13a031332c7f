"""The spellings of a scatter, each of which runs a program."""

import functools
import math
from typing import Any

import torch
from torch import Tensor

from .. import reductions
from ..checks import (
    axis_of,
    index_of,
    is_same_size,
    require,
    require_dense,
    require_large,
    unexpanded_index,
)
from ..message import Message
from ..programs.expressions import BY_EDGE
from ..programs.indices import Index
from ..programs.operands import Operand
from ..sharing import store_shared
from .table import functions_named, rule

_OPERATORS = torch.ops.fastsparse


def grouped(
    src: Any, dim: Any, index: Any, size: Any, is_subscript: bool = False
) -> tuple[Message, Index]:
    """What is scattered, which need not come from a gather, and where to."""
    axis = axis_of(dim, len(src.shape))
    require(isinstance(index, Tensor) and index.dim() == 1, "the index is no vector")
    require(is_same_size(index.size(0), src.shape[axis]), "the sizes differ")
    if not isinstance(src, Message):
        require_dense(src)
        require(src.is_cpu and src.dim() > 1 and src.is_floating_point(), "")
        width = math.prod(src.shape[:axis] + src.shape[axis + 1 :])
        require_large(index.size(0), size, width, on_gpu=False)
        src = Message.read(Operand(src, axis, BY_EDGE), index.size(0))  # which is read at once
    require(not src.is_narrow, "")
    require(axis == src.axis and src.dtype.is_floating_point, "it does not reduce the edges")
    by = index_of(index, size, src, is_subscript)
    store_shared(src)
    return src, by


def _onto(
    base: Any, src: Any, dim: Any, index: Any, is_subscript: bool = False
) -> tuple[Message, Index]:
    require_dense(base)
    require(
        isinstance(src, (Tensor, Message)) and base.dim() == len(src.shape), "the shapes differ"
    )
    size = base.size(axis_of(dim, base.dim()))
    message, by = grouped(src, dim, index, size, is_subscript)
    require(all(map(is_same_size, base.shape, message.shape_with(size))), "the shapes differ")
    require(
        (base.dtype, base.device) == (message.dtype, message.device), "the dtypes or devices differ"
    )
    return message, by


def _vector(index: Any, dim: Any, src: Any) -> Tensor:
    require(isinstance(src, (Tensor, Message)), "a number is scattered")
    return unexpanded_index(index, axis_of(dim, len(src.shape)), src.shape)


def _index_add(add: Any, base: Any, dim: Any, index: Any, source: Any, *, alpha: Any = 1) -> Tensor:
    result = add(base, reductions.total(*_onto(base, source, dim, index)), alpha=alpha)
    return result if add is Tensor.add_ else result.contiguous()  # whatever the base's strides


def _scatter_add(add: Any, base: Any, dim: Any, index: Any, src: Any) -> Tensor:
    return _index_add(add, base, dim, _vector(index, dim, src), src)


def _index_put(add: Any, base: Any, indices: Any, values: Any, accumulate: bool = False) -> Tensor:
    require(accumulate and len(indices) == 1, "it overwrites")
    return add(base, reductions.total(*_onto(base, values, 0, indices[0], True)))


def _index_reduce(
    add: Any,
    base: Any,
    dim: Any,
    index: Any,
    source: Any,
    reduce: str,
    *,
    include_self: bool = True,
) -> Tensor:
    require(reduce in ("sum", "mean", "amin", "amax"), f"the reduction is {reduce}")
    require(
        reduce == "sum" or not (base.requires_grad and torch.is_grad_enabled()),
        "the base has a gradient",
    )
    message, by = _onto(base, source, dim, index)
    result = reductions.onto(base, message, by, reduce, include_self)
    return base.copy_(result) if add is Tensor.add_ else result.contiguous()


def _scatter_reduce(
    add: Any, base: Any, dim: Any, index: Any, src: Any, reduce: str, *, include_self: bool = True
) -> Tensor:
    vector = _vector(index, dim, src)
    return _index_reduce(add, base, dim, vector, src, reduce, include_self=include_self)


for _body in _index_add, _scatter_add, _index_put, _index_reduce, _scatter_reduce:
    _name = _body.__name__.removeprefix("_")
    rule(*functions_named(_name), on_tensors=True)(functools.partial(_body, Tensor.add))
    rule(*functions_named(_name + "_"), on_tensors=True)(functools.partial(_body, Tensor.add_))


def _operator(
    reduce: Any,
    src: Any,
    dim: Any,
    size: Any,
    index: Any,
    ptr: Any = None,
    order: Any = None,
    floor: bool = False,
) -> Any:
    """Our own scatters, and through them torch_scatter's. Without a message they are as quick."""
    require(isinstance(src, Message), "it is no message")
    if index is not None:
        return reduce(*grouped(src, dim, index, size))
    require(isinstance(ptr, Tensor) and not torch.compiler.is_compiling(), "it has pointers")
    if not ptr.is_cuda:
        require(ptr[[0, -1]].tolist() == [0, src.num_edges], "the pointers leave out edges")
        return reduce(*grouped(src, dim, _OPERATORS.ptr2ind(ptr, src.num_edges), size))
    # A GPU is not asked whether the pointers leave out edges. Those go to a group after the last.
    from_end = torch.arange(-size, 0, device=ptr.device)
    index = _OPERATORS.gather(from_end, 0, src.num_edges, None, ptr).add_(size)
    found = reduce(*grouped(src, dim, index, size + 1))

    def without_last(per_group: Tensor) -> Tensor:  # narrow_copy has no gradient on torch 2.10
        return per_group.narrow(dim, 0, size).clone(memory_format=torch.contiguous_format)

    return without_last(found) if isinstance(found, Tensor) else tuple(map(without_last, found))


for _name, _reduce in {
    "scatter_sum": reductions.total,
    "scatter_mean": reductions.mean,
    "scatter_min": functools.partial(reductions.first_extremum, "min"),
    "scatter_max": functools.partial(reductions.first_extremum, "max"),
}.items():
    _packet = getattr(_OPERATORS, _name)
    rule(_packet, _packet.default)(functools.partial(_operator, _reduce))
