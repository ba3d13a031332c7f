"""Evaluates expressions over tensors, with derivatives of every order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import Parameter

from ..._runtime.modes import is_eager, is_traced
from ..._runtime.torch_private import in_forward_ad, will_be_differentiated
from . import decomposition, execution, operator
from .derivatives import differentiated, gradient, read_by_gradient
from .expressions import Node
from .indices import Index
from .operands import Intermediate, Layout, Operand
from .program import Program, Result, write_out
from .slices import narrowed


class Call(NamedTuple):
    """A program, and all its arguments but the operands."""

    program: Program
    indices: Sequence[Index]
    num_edges: int
    operands: tuple[Layout, ...]
    results: tuple[Layout, ...]
    intermediates: dict[int, Intermediate]  # by the number of the operand
    is_gradient: bool = False

    def run(self, execute: Callable[..., list[Tensor]], tensors: Sequence[Any]) -> list[Tensor]:
        matrices = [
            None if tensor is None or number in self.intermediates else layout.to_matrix(tensor)
            for number, (layout, tensor) in enumerate(zip(self.operands, tensors, strict=True))
        ]
        dtypes = tuple(layout.dtype for layout in self.results)
        program = self.program if self.is_gradient else narrowed(self.program)
        results = execute(program, matrices, self.indices, self.num_edges, dtypes)
        return list(map(Layout.from_matrix, self.results, results))


class _Binder:
    """Numbers the operands and the indices of an expression."""

    def __init__(self) -> None:
        self.indices: list[Index] = []
        self.operands: dict[Operand, int] = {}

    def number(self, by: Index | int) -> int:
        if isinstance(by, int):
            return by
        for number, known in enumerate(self.indices):
            if known is by or (known.plan is by.plan and known.size == by.size):
                return number
        self.indices.append(by)
        return len(self.indices) - 1

    def bound(self, node: Node) -> Node:
        while node.op == "intermediate":
            value = node.parameters[0]
            if value.is_materialized or value.holder() is not None:
                break
            node = node.inputs[0]
        if node.op not in ("load", "intermediate"):
            return node
        number = self.operands.setdefault(node.parameters[0], len(self.operands))
        return Node(node.op, node.inputs, node.width, (number,))


def bind(
    node: Node, by: Index | int, reduce: str, layout: Layout, num_edges: int, float64: bool
) -> tuple[Call, list[Operand]]:
    """The call that reduces or stores an expression, and its operands."""
    binder = _Binder()
    first = binder.number(by)
    instructions, (value,) = write_out([node], binder.bound)
    reads = tuple(binder.number(each.by) for each in binder.operands)
    program = Program(instructions, reads, (Result(value, first, reduce),), float64)
    layouts = tuple(each.layout for each in binder.operands)
    held = {at: each for each, at in binder.operands.items() if isinstance(each, Intermediate)}
    call = Call(program, binder.indices, num_edges, layouts, (layout,), held)
    return call, list(binder.operands)


def evaluate(call: Call, operands: Sequence[Operand], known: Tensor | None = None) -> Tensor:
    """The result. If it is `known`, it is not computed, and only gets the program's gradient."""
    reached = differentiated(call.program) if torch.is_grad_enabled() else frozenset()
    needs = [at in reached and each.tensor.requires_grad for at, each in enumerate(operands)]
    if not any(needs):
        return _computed(call, [each.tensor for each in operands])[0] if known is None else known
    for at in _saved(call, needs):
        operands[at].outlive_the_call()
    # autograd would run through an input, and free its graph, even if we gave it no gradient.
    tensors = (o.tensor if n else o.tensor.detach() for o, n in zip(operands, needs, strict=True))
    return _Evaluate.apply(call, [known], *tensors)[0]


def _saved(call: Call, needs: Sequence[bool]) -> frozenset[int]:
    wanted = (at for at, is_so in enumerate(needs) if is_so and at not in call.intermediates)
    return read_by_gradient(call.program, tuple(wanted)) & frozenset(range(len(needs)))


def _computed(call: Call, tensors: Sequence[Any]) -> list[Tensor]:
    return call.run(operator.execute if is_traced() else execution.execute, tensors)


class _Evaluate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: Call, known: list[Any], *tensors: Any) -> tuple[Tensor, ...]:
        read = _saved(call, ctx.needs_input_grad[2:])
        ctx.save_for_backward(*(each if at in read else None for at, each in enumerate(tensors)))
        ctx.call, ctx.has_input = call, [each is not None for each in tensors]
        ctx.set_materialize_grads(False)
        # autograd forbids editing a view that was made in here.
        return tuple(map(Tensor.detach, _computed(call, tensors) if known[0] is None else known))

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        found = _gradients(ctx, grads) if any(grad is not None for grad in grads) else {}
        return None, None, *map(found.get, range(len(ctx.call.operands)))


@torch.compiler.disable
def _gradients(ctx: Any, grads: Sequence[Tensor | None]) -> dict[int, Tensor]:
    call, tensors = ctx.call, list(ctx.saved_tensors)
    skipped = {at for at, each in call.intermediates.items() if not each.is_materialized}
    # Forces are taken by `autograd.grad`, which has no use for the gradients of the weights.
    inputs = (at for at, is_so in enumerate(ctx.has_input) if is_so)
    wanted = tuple(
        at
        for at, (node, _) in zip(inputs, ctx.next_functions, strict=True)
        if node is not None and at not in skipped and will_be_differentiated(node)
    )
    given = tuple(at for at, grad in enumerate(grads) if grad is not None)
    program, owners = gradient(call.program, wanted, given)
    for at, each in call.intermediates.items():
        tensors[at] = each.tensor
    tensors += [grads[at] for at in given]
    backward = call._replace(
        program=program,
        operands=call.operands + tuple(call.results[at] for at in given),
        results=tuple(call.operands[at] for at in owners),
        is_gradient=True,
    )
    if not owners:
        results: Sequence[Tensor] = []
    elif is_traced() or (is_eager() and not in_forward_ad() and all(map(_is_plain, tensors))):
        is_recorded = torch.is_grad_enabled()
        results = (
            _Evaluate.apply(backward, [None], *tensors)
            if is_recorded
            else _computed(backward, tensors)
        )
    else:
        results = backward.run(decomposition.execute, tensors)
    found = dict(zip(owners, results, strict=True))
    # The gradient of a ReLU reads its input, and torch then gives that zeros, not None.
    for at in wanted if call.is_gradient else ():
        if at not in found and at not in call.intermediates:
            shape, _, dtype = call.operands[at]
            found[at] = tensors[-1].new_zeros((), dtype=dtype).expand(shape)
    return found


def _is_plain(tensor: Tensor | None) -> bool:
    return tensor is None or (
        type(tensor) in (Tensor, Parameter) and tensor.layout == torch.strided
    )
