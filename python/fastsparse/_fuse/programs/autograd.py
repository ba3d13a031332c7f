"""Evaluates expressions over tensors, with derivatives of every order.

Several results often come from one message. The backward pass of a later one then hands its
gradient to that of an earlier one, so that one program computes the message again for both.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import Parameter

from ..._runtime.modes import is_eager, is_traced
from ..._runtime.torch_private import backward_pass_id, in_forward_ad, will_be_differentiated
from . import decomposition, execution, operator
from .calls import Call, joined
from .derivatives import differentiated, gradient, read_by_gradient
from .operands import Operand


def evaluate(call: Call, operands: Sequence[Operand], known: Tensor | None = None) -> Tensor:
    """The result. If it is `known`, it is not computed, and only gets the program's gradient."""
    reached = differentiated(call.program) if torch.is_grad_enabled() else frozenset()
    needs = [at in reached and each.tensor.requires_grad for at, each in enumerate(operands)]
    if not any(needs):
        return _computed(call, [each.tensor for each in operands])[0] if known is None else known
    saved = _saved(call, needs)
    tensors = (each.to_save() if at in saved else each.tensor for at, each in enumerate(operands))
    # autograd would run through an input, and free its graph, even if we gave it no gradient.
    inputs = (each if n else each.detach() for each, n in zip(tensors, needs, strict=True))
    return _Evaluate.apply(call, [known], *inputs)[0]


def share_backward_pass(result: Tensor) -> None:
    """Lets later results of the same operands hand their gradients to this one of `evaluate`."""
    node: Any = result.grad_fn
    if hasattr(node, "handed") and not is_traced():
        call, needs = node.call, node.needs_input_grad[2:]
        shared = [each for each, is_so in zip(call.identities, needs, strict=True) if is_so]
        node.earlier = list({id(own): own for each in shared for own in each.nodes}.values())
        node.shared, reference = set(shared), weakref.ref(node)
        for each in shared:
            each.nodes.append(reference)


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
        ctx.earlier = ()
        ctx.handed = {}  # for each backward pass, the work of later nodes; None once it is done
        ctx.set_materialize_grads(False)
        # autograd forbids editing a view that was made in here.
        return tuple(map(Tensor.detach, _computed(call, tensors) if known[0] is None else known))

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        found = _backward(ctx, grads)
        return None, None, *map(found.get, range(len(ctx.call.operands)))


class _Work(NamedTuple):
    call: Call
    tensors: list[Any]
    grads: list[Tensor | None]

    def joined_by(self, other: _Work) -> _Work:
        call, numbers = joined(self.call, other.call)
        tensors = self.tensors + [None] * (len(call.operands) - len(self.tensors))
        for at, tensor in zip(numbers, other.tensors, strict=True):
            if tensors[at] is None or (tensor is not None and tensor.requires_grad):
                tensors[at] = tensor
        return _Work(call, tensors, self.grads + other.grads)


@torch.compiler.disable
def _backward(ctx: Any, grads: Sequence[Tensor | None]) -> dict[int, Tensor]:
    call, pass_id = ctx.call, backward_pass_id()
    handed, ctx.handed[pass_id] = ctx.handed.get(pass_id) or [], None
    if not handed and all(grad is None for grad in grads):
        return {}
    skipped = {at for at, each in call.intermediates.items() if not each.is_materialized}
    # Forces are taken by `autograd.grad`, which has no use for the gradients of the weights.
    inputs = (at for at, is_so in enumerate(ctx.has_input) if is_so)
    wanted = tuple(
        at
        for at, (node, _) in zip(inputs, ctx.next_functions, strict=True)
        if node is not None and at not in skipped and will_be_differentiated(node)
    )
    works = [_Work(call, list(ctx.saved_tensors), list(grads)), *handed]
    for node in (reference() for reference in ctx.earlier if not handed and pass_id >= 0):
        if node is not None and node.handed.get(pass_id, ()) is not None:
            if node.shared >= {call.identities[at] for at in wanted} and will_be_differentiated(
                node
            ):
                # A hook may edit a gradient that it shares with us before then.
                own = [None if grad is None else grad.clone() for grad in grads]
                node.handed.setdefault(pass_id, []).append(works[0]._replace(grads=own))
                return {}
    return _gradients(functools.reduce(_Work.joined_by, works), wanted)


def _gradients(work: _Work, wanted: tuple[int, ...]) -> dict[int, Tensor]:
    call, tensors, grads = work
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
