"""Evaluates expressions over tensors, with derivatives of every order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter

from ..._runtime.modes import is_eager, is_traced
from ..._runtime.torch_private import in_forward_ad, will_be_differentiated
from . import decomposition, execution, operator
from .calls import Call
from .derivatives import differentiated, gradient, read_by_gradient
from .operands import Operand
from .shared_backward import SharedBackward, Work, joint
from .slices import narrowed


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
    """For a result of `evaluate` that has its data."""
    node: Any = result.grad_fn
    if hasattr(node, "sharing") and not is_traced():
        pairs = zip(node.call.identities, node.needs_input_grad[2:], strict=True)
        node.sharing.open(node, [each for each, is_needed in pairs if is_needed])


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
        ctx.sharing = SharedBackward()
        ctx.set_materialize_grads(False)
        # autograd forbids editing a view that was made in here.
        return tuple(map(Tensor.detach, _computed(call, tensors) if known[0] is None else known))

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        found = _backward(ctx, grads)
        return None, None, *map(found.get, range(len(ctx.call.operands)))


@torch.compiler.disable
def _backward(ctx: Any, grads: Sequence[Tensor | None]) -> dict[int, Tensor]:
    call, left = ctx.call, ctx.sharing.begin()
    if not left and all(grad is None for grad in grads):
        return {}
    wanted, works = _wanted(ctx), [Work(call, list(ctx.saved_tensors), list(grads)), *left]
    if not call.is_gradient and ctx.sharing.leave(works, [call.identities[at] for at in wanted]):
        return {}
    return _gradients(joint(works), wanted)


def _wanted(ctx: Any) -> tuple[int, ...]:
    """Forces are taken by `autograd.grad`, which has no use for the gradients of the weights."""
    skipped = {at for at, each in ctx.call.intermediates.items() if not each.is_materialized}
    inputs = (at for at, is_so in enumerate(ctx.has_input) if is_so)
    return tuple(
        at
        for at, (node, _) in zip(inputs, ctx.next_functions, strict=True)
        if node is not None and at not in skipped and will_be_differentiated(node)
    )


def _gradients(work: Work, wanted: tuple[int, ...]) -> dict[int, Tensor]:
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
    # torch gives zeros, not None, to the input of a ReLU's gradient and to an unused part.
    reached = () if call.is_gradient else differentiated(narrowed(call.program))
    for at in wanted:
        if at not in found and at not in call.intermediates and at not in reached:
            shape, _, dtype = call.operands[at]
            found[at] = tensors[-1].new_zeros((), dtype=dtype).expand(shape)
    return found


def _is_plain(tensor: Tensor | None) -> bool:
    return tensor is None or (
        type(tensor) in (Tensor, Parameter) and tensor.layout == torch.strided
    )
