"""A tensor with an axis of edges, held as the expression that would compute it."""

from __future__ import annotations

import copy
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._ops.message_program import DTYPES, WIDEST
from .checks import UnsupportedError, is_same_size, require, require_dense, static
from .programs.autograd import evaluate, share_backward_pass
from .programs.calls import Call, bind
from .programs.expressions import BY_EDGE, WHOLE, WIDE, Node, constant, expand, in_order, load
from .programs.indices import Index
from .programs.operands import Layout, Operand

Shape = tuple[int, ...]


class Message:
    """`features` is the shape without the edges, which stand at `axis`."""

    # Of a view: what it is a view of, the call that makes it from that, and a meta tensor of it.
    base: Message | None = None
    strided: Tensor | None = None
    replay: Callable[[Tensor], Tensor]
    # Weak references to the Pending of each message from a product up to this one.
    holders: tuple[Any, ...] = ()

    def __init__(
        self, node: Node, features: Shape, axis: int, dtype: torch.dtype, inputs: Sequence[Any]
    ) -> None:
        """`inputs` are the messages and tensors that it is computed from; a message comes first."""
        require(0 < node.width <= WIDEST, "the values are empty or too wide")
        require(all(map(is_row_major, inputs)), "an operand is transposed")
        self.node, self.features, self.axis, self.dtype = node, features, axis, dtype
        first: Message = inputs[0]
        self.num_edges: int = first.num_edges
        self.device: torch.device = first.device
        self.float64: bool = first.float64
        self.widest: int = max(node.width, *(getattr(each, "widest", 0) for each in inputs))
        self.depth: int = 1 + max(getattr(each, "depth", 0) for each in inputs)
        self.has_products: bool = any(getattr(each, "has_products", False) for each in inputs)
        if self.has_products:
            known = (own for each in inputs for own in getattr(each, "holders", ()))
            self.holders = tuple(dict.fromkeys(own for own in known if own() is not None))
        # 16-bit values are computed in float32, so torch's have been rounded and ours have not.
        is_computed = dtype in DTYPES and dtype.itemsize == 2 and node.op != "load"
        self.is_unrounded: bool = is_computed or any(getattr(e, "is_unrounded", 0) for e in inputs)
        self.requires_grad: bool = (
            dtype.is_floating_point
            and torch.is_grad_enabled()
            and any(getattr(each, "requires_grad", False) for each in inputs)
        )

    @staticmethod
    def read(operand: Operand, num_edges: int) -> Message:
        tensor, (_, axis, dtype) = operand.tensor, operand.layout
        assert axis is not None
        require(dtype in DTYPES, "the features are not floating numbers")
        features = _features(tensor, axis)
        start = _Start(num_edges, tensor.device, dtype == torch.float64, tensor.requires_grad)
        return Message(load(operand, math.prod(features)), features, axis, dtype, [start])

    def shape_with(self, length: int) -> Shape:
        return *self.features[: self.axis], length, *self.features[self.axis :]

    @property
    def shape(self) -> Shape:
        return self.shape_with(self.num_edges)

    @property
    def accumulator(self) -> torch.dtype:
        """The dtype in which its program computes."""
        return torch.float64 if self.float64 else torch.float32

    @property
    def rank(self) -> int:
        return len(self.features) + 1

    @property
    def is_narrow(self) -> bool:
        """Whether it costs less to store than to compute again, as the scores of attention do."""
        if self.base is not None:
            return self.base.is_narrow
        return self.node.width < WIDE and 4 * self.node.width <= self.widest

    def with_node(self, node: Node) -> Message:
        """Another message of the same shape and dtype, which is no view."""
        require(node.width <= WIDEST, "the values are empty or too wide")
        result = copy.copy(self)
        result.node, result.depth, result.widest = (
            node,
            self.depth + 1,
            max(self.widest, node.width),
        )
        result.base = result.strided = None
        return result

    def like(self) -> Tensor:
        """A tensor of the same shape, dtype and device, which takes no memory."""
        return torch.empty((), dtype=self.dtype, device=self.device).expand(self.shape)

    def bind(self, by: Index | int, reduce: str, dtype: torch.dtype) -> tuple[Call, list[Operand]]:
        length = by.size if isinstance(by, Index) else 1 if by == WHOLE else self.num_edges
        layout = Layout(self.shape_with(length), self.axis, dtype)
        return bind(self.node, by, reduce, layout, self.num_edges, self.float64)

    def evaluate(
        self,
        by: Index | int = BY_EDGE,
        reduce: str = "sum",
        dtype: torch.dtype | None = None,
        known: Tensor | None = None,
    ) -> Tensor:
        """The tensor itself, its reduction by an index, or its total. Only a sum has a gradient."""
        dtype = dtype or self.dtype
        call, operands = self.bind(by, reduce, dtype if dtype in DTYPES else torch.float16)
        with torch.set_grad_enabled(self.requires_grad and reduce == "sum"):
            result = evaluate(call, operands, known)
            share_backward_pass(result)
            return result.to(dtype)


class _Start(NamedTuple):
    """Stands for the first input of a message that has none."""

    num_edges: int
    device: torch.device
    float64: bool
    requires_grad: bool


def is_row_major(operand: Any) -> bool:
    """torch lays a result out as its operands are, and a message is always row-major."""
    operand = operand.strided if isinstance(operand, Message) else operand
    if not isinstance(operand, Tensor) or operand.is_contiguous():
        return True
    strides = [
        s for s, size in zip(operand.stride(), operand.shape, strict=True) if s and size != 1
    ]
    return strides == sorted(strides, reverse=True)


class Broadcast:
    """Messages, tensors and numbers, brought to one shape. At least one is a message."""

    def __init__(self, *operands: Any) -> None:
        first = next((each for each in operands if isinstance(each, Message)), None)
        if first is None:
            raise UnsupportedError("no operand is a message")
        self._first, self._trailing = first, len(first.features) - first.axis
        self.dtype = promoted(operands)
        self.inputs = [first, *operands]
        self.parts = [self._part(each) for each in operands]

    def _part(self, operand: Any) -> tuple[Node, Shape]:
        first = self._first
        if isinstance(operand, Message):
            is_aligned = len(operand.features) - operand.axis == self._trailing
            require(is_aligned and is_same_size(operand.num_edges, first.num_edges), _OTHER_EDGES)
            require(operand.float64 == first.float64, _OTHER_PRECISION)
            require(operand.device == first.device, "the operands' devices differ")
            return operand.node, operand.features
        if isinstance(operand, Tensor):
            return self._read(operand)
        require(isinstance(operand, (int, float)), "an operand is no tensor and no number")
        return constant(operand, 1), ()

    def _read(self, tensor: Tensor) -> tuple[Node, Shape]:
        first, axis = self._first, tensor.dim() - 1 - self._trailing
        require(tensor.device == first.device, "the operands' devices differ")
        require_dense(tensor)
        is_whole = axis < 0 or is_same_size(tensor.size(axis), 1)
        require(is_whole or is_same_size(tensor.size(axis), first.num_edges), _OTHER_EDGES)
        features = _features(tensor, axis)
        if not tensor.requires_grad and not tensor.is_contiguous():  # it may have been expanded
            tensor = tensor[
                tuple(slice(1 if is_same_size(s, 0) else None) for s in tensor.stride())
            ]
            is_whole = is_whole or is_same_size(tensor.size(axis), 1)
        if tensor.dtype != torch.bool and (tensor.dtype not in DTYPES or tensor.dim() == 0):
            tensor = tensor.to(first.accumulator)
        operand = self._known(tensor) if axis == 0 and tensor.requires_grad else None
        operand = operand or Operand.snapshot(
            tensor, *((None, WHOLE) if is_whole else (axis, BY_EDGE))
        )
        stored = _features(tensor, axis)
        return expanded(load(operand, math.prod(stored)), stored, features), features

    def _known(self, tensor: Tensor) -> Operand | None:
        """In `e + f(e)`, a second operand would have a gradient of its own for each edge."""
        loads = (each for each in in_order([self._first.node]) if each.op == "load")
        return next((o for each in loads if (o := each.parameters[0]).holds_edges_of(tensor)), None)

    @functools.cached_property
    def features(self) -> Shape:
        columns = itertools.zip_longest(*(shape[::-1] for _, shape in self.parts), fillvalue=1)
        return tuple(map(max, columns))[::-1]

    def nodes(self) -> list[Node]:
        rank = len(self.features)
        padded = ((node, (1,) * (rank - len(shape)) + shape) for node, shape in self.parts)
        return [expanded(node, shape, self.features) for node, shape in padded]

    def apply(self, formula: Callable[..., Node], dtype: torch.dtype | None = None) -> Message:
        return self.message(formula(*self.nodes()), self.features, dtype)

    def message(self, node: Node, features: Shape, dtype: torch.dtype | None = None) -> Message:
        if self.dtype in DTYPES:
            require((self.dtype == torch.float64) == self._first.float64, _OTHER_PRECISION)
        dtype = dtype or self.dtype
        require(dtype in DTYPES or dtype == torch.bool, "the result is not a floating number")
        return Message(node, features, len(features) - self._trailing, dtype, self.inputs)


_OTHER_EDGES = "the operands' edges differ"
_OTHER_PRECISION = "float64 meets another dtype"


def _features(tensor: Tensor, axis: int) -> Shape:
    return static([size for at, size in enumerate(tensor.shape) if at != axis])


def expanded(node: Node, shape: Shape, features: Shape) -> Node:
    inner = 1
    for own, size in zip(reversed(shape), reversed(features), strict=True):
        require(own in (1, size) and size > 0, "the shapes do not broadcast")
        node = expand(node, size // own, inner)
        inner *= size
    return node


def promoted(operands: Sequence[Any]) -> torch.dtype:
    """torch's rule, by which a number or a tensor without axes counts only for its kind."""
    dtype, scalars = torch.bool, []
    for each in operands:
        if isinstance(each, Message) or (isinstance(each, Tensor) and each.dim() > 0):
            dtype = torch.promote_types(dtype, each.dtype)
        else:
            scalars.append(each)
    for each in () if dtype.is_floating_point else scalars:
        own = each.dtype if isinstance(each, Tensor) else torch.result_type(each, each)
        dtype = torch.promote_types(dtype, own)
    return dtype
