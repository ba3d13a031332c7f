"""Which tensors and indices a program can take."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import guard_or_false
from torch.nn import Parameter

from .._ops.message_program import WIDEST
from .._plan.index_plan import IndexPlan, plan_of
from .._runtime.loader import cuda_problem
from .._runtime.modes import is_eager, is_in_compiler, is_traced
from .._runtime.torch_private import (
    example_of,
    in_forward_ad,
    in_func_transform,
    may_be_specialized,
)
from .programs.indices import Index
from .sizes import TOO_SMALL, repays_sorting

INDEX_TYPES = torch.int32, torch.int64


class UnsupportedError(Exception):
    """The call has to run as it was written. Holds the reason, if one is worth reporting."""


def require(condition: bool, reason: str) -> None:
    if not condition:
        raise UnsupportedError(reason)


def is_same_size(a: Any, b: Any) -> bool:
    """False where a compiler cannot know."""
    is_same = a == b
    return is_same if type(is_same) is bool else guard_or_false(is_same)


def allows_programs() -> bool:
    """They have no rules for forward mode or torch.func, and a dispatch mode would see caches."""
    if in_forward_ad() or in_func_transform():
        return False
    return is_eager() or is_in_compiler()


def require_dense(tensor: Any) -> None:
    is_plain = type(tensor) in (Tensor, Parameter) or (isinstance(tensor, Tensor) and is_traced())
    require(is_plain, "an operand is a subclass of Tensor")
    require(tensor.layout == torch.strided and not tensor.is_nested, "an operand is not dense")
    require(not (tensor.is_complex() or tensor.is_quantized), "an operand is not real")


def require_large(num_edges: Any, num_nodes: Any, width: Any, on_gpu: bool) -> None:
    """A compiler decides by its example, so that no size causes a recompilation."""
    sizes = example_of(num_edges), example_of(num_nodes), example_of(width)
    require(None in sizes or (sizes[0] > 1 and repays_sorting(*sizes, on_gpu)), TOO_SMALL)


def static(sizes: Sequence[Any]) -> tuple[int, ...]:
    """The sizes of an edge's value are part of a program, so a compiler has to fix them."""
    if all(type(size) is int for size in sizes):
        return tuple(sizes)
    require(all(map(may_be_specialized, sizes)), "the width is dynamic")
    require(math.prod(map(example_of, sizes)) <= WIDEST, "the values are empty or too wide")
    return tuple(map(int, sizes))


def require_kernels(tensor: Tensor) -> None:
    require(allows_programs(), "it is traced or transformed")
    require(tensor.is_cpu or (tensor.is_cuda and not cuda_problem()), "the device has no kernels")


def index_of(tensor: Any, size: int, like: Any, is_subscript: bool = False) -> Index:
    """On a CPU it declines a bad index, so that the error is that of the call as it was written.

    A GPU would have to be waited for, so there the kernels report it.
    """
    require_dense(tensor)
    require(
        tensor.dim() == 1 and tensor.dtype in INDEX_TYPES, "the index is no int32 or int64 vector"
    )
    require(tensor.device == like.device, "the operands' devices differ")
    require_kernels(tensor)
    if is_traced():
        return Index(IndexPlan(tensor.clone()), size, is_subscript)
    plan = plan_of(tensor)
    if tensor.is_cuda:
        return Index(plan, size, is_subscript)
    require(plan.extents()[0] <= size, "an index is negative or out of range")
    return Index(plan, size)


def axis_of(dim: Any, rank: int) -> int:
    require(type(dim) is int and -rank <= dim < rank, "dim is no axis")
    return dim % rank


def unexpanded_index(index: Any, axis: int, shape: Any) -> Tensor:
    """The vector that `index` repeats along the other axes of `shape`, as for `scatter_add`."""
    require_dense(index)
    reason = "the index is not a vector that has been expanded"
    require(index.dim() == len(shape), reason)
    for at, (size, stride) in enumerate(zip(index.shape, index.stride(), strict=True)):
        is_repeated = is_same_size(size, 1) or is_same_size(stride, 0)
        require(at == axis or (is_repeated and is_same_size(size, shape[at])), reason)
    return index[tuple(slice(None) if at == axis else 0 for at in range(index.dim()))]
