"""Turns derivative formulas into an operator's autograd and torch.func kernels.

Formulas are written in differentiable operators, so that gradients of every order follow.
formulas.py says how they ask for their arguments.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from .. import _torch_private as private
from .formulas import Formula, Items, Saving
from .library import LIBRARY

Values = dict[str, Any]

# Given the operator, its arguments and the names of those with a leading batch axis, makes one call
# for the whole batch. Returns None if it cannot.
BatchRule = Callable[[Any, Values, set[str]], Any]


class Derivative(NamedTuple):
    backward: Formula
    forward: Formula | None = None  # None where the operator is linear in the argument
    part: int | None = None  # of the result of a backward formula that several arguments share


class _Plan(NamedTuple):
    """All that depends only on which gradients are wanted, worked out once."""

    saving: Saving
    # Each backward formula, with the argument position and the part of each gradient it gives.
    steps: list[tuple[Callable[[Tensor, Items], Any], list[tuple[int, int | None]]]]


class _Rules:
    """The parts of an autograd.Function for one operator. Only `result` carries a gradient."""

    def __init__(
        self,
        name: str,
        derivatives: Mapping[str, Derivative],
        outputs: Sequence[str],
        batch_rule: BatchRule | None,
    ) -> None:
        self.operator = getattr(torch.ops.fastsparse, name).default
        arguments = private.arguments_of(self.operator)
        self.names = list(arguments)
        self.defaults = tuple(arguments.values())
        self.derivatives = {self.names.index(key): rule for key, rule in derivatives.items()}
        self.outputs = outputs
        self.result_position = outputs.index("result")
        self.batch_rule = batch_rule
        self.plan_for = functools.cache(self._plan_for)

    def _plan_for(self, needs_gradient: tuple[bool, ...], with_tangents: bool) -> _Plan:
        targets: dict[Formula, list[tuple[int, int | None]]] = {}
        for position, (formula, _, part) in self.derivatives.items():
            if needs_gradient[position]:
                targets.setdefault(formula, []).append((position, part))
        tensors = private.tensor_arguments_of(self.operator)
        is_tensor = {name: name in tensors for name in self.names}
        is_tensor |= dict.fromkeys(self.outputs, True)
        if with_tangents:
            # Under vmap, torch keeps one list of batch axes for both directions.
            forward = [rule.forward for rule in self.derivatives.values() if rule.forward]
            saving = Saving(is_tensor, [*targets, *forward], also=self.names)
        else:
            saving = Saving(is_tensor, targets)
        return _Plan(saving, [(saving.bound(formula), to) for formula, to in targets.items()])

    def with_defaults(self, args: Items) -> Items:
        return args + self.defaults[len(args) :]

    def needs_derivative(self, args: Items) -> bool:
        if torch.is_grad_enabled():
            for position in self.derivatives:
                if position < len(args) and getattr(args[position], "requires_grad", False):
                    return True
        return private.in_forward_ad()

    def run(self, *args: Any) -> Any:
        return private.call_below_autograd(self.operator, *args)

    def setup(self, ctx: Any, inputs: Items, output: Any) -> None:
        if len(self.outputs) == 1:
            call = (*inputs, output)
        else:
            call = (*inputs, *output)
            result = output[self.result_position]
            ctx.mark_non_differentiable(*(other for other in output if other is not result))
        ctx.set_materialize_grads(False)
        with_tangents = private.in_forward_ad()
        ctx.plan = plan = self.plan_for(ctx.needs_input_grad, with_tangents)
        ctx.others, tensors = plan.saving.others(call), plan.saving.tensors(call)
        ctx.save_for_backward(*tensors)
        if with_tangents:
            ctx.save_for_forward(*tensors)

    def backward(self, ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        gradients: list[Tensor | None] = [None] * len(self.names)
        grad = grads[self.result_position]
        if grad is not None:
            kept = (*ctx.saved_tensors, *ctx.others)
            for formula, targets in ctx.plan.steps:
                result = formula(grad, kept)
                for position, part in targets:
                    gradients[position] = result if part is None else result[part]
        return tuple(gradients)

    def jvp(self, ctx: Any, *tangents: Tensor | None) -> Any:
        with private.outer_tangents_tracked() as is_nested:
            saved = [
                unpack_dual(tensor).primal if is_nested and tensor is not None else tensor
                for tensor in ctx.saved_tensors
            ]
            terms = [
                self._push_forward(position, tangent, ctx.plan.saving, (*saved, *ctx.others))
                for position in self.derivatives
                if (tangent := tangents[position]) is not None
            ]
            total = functools.reduce(torch.add, terms)
        if len(self.outputs) == 1:
            return total
        return tuple(total if name == "result" else None for name in self.outputs)

    def _push_forward(self, position: int, tangent: Tensor, saving: Saving, kept: Items) -> Tensor:
        formula = self.derivatives[position].forward
        if formula is not None:
            return saving.bound(formula)(tangent, kept)
        args = list(saving.reader(self.names)(kept))
        args[position] = tangent
        output = self.operator(*args)
        return output if len(self.outputs) == 1 else output[self.result_position]

    def vmap(self, info: Any, in_dims: Sequence[int | None], *args: Any) -> tuple[Any, Any]:
        batched = {name for name, dim in zip(self.names, in_dims, strict=True) if dim is not None}
        values = {
            name: arg if dim is None else arg.movedim(dim, 0)
            for name, arg, dim in zip(self.names, args, in_dims, strict=True)
        }
        output = self.batch_rule(self.operator, values, batched) if self.batch_rule else None
        if output is None:
            each = [
                self.operator(*(v[i] if name in batched else v for name, v in values.items()))
                for i in range(info.batch_size)
            ]
            is_single = len(self.outputs) == 1
            output = (
                torch.stack(each) if is_single else tuple(map(torch.stack, zip(*each, strict=True)))
            )
        return output, 0


def differentiable(
    name: str,
    derivatives: Mapping[str, Derivative],
    outputs: Sequence[str] = ("result",),
    batch_rule: BatchRule | None = None,
) -> None:
    """Gives the operator derivatives in the named arguments, in reverse and forward mode."""
    rules = _Rules(name, derivatives, outputs, batch_rule)

    def function(**parts: Callable[..., Any]) -> Any:
        parts |= {"backward": rules.backward, "jvp": rules.jvp}
        members = {key: staticmethod(part) for key, part in parts.items()}
        return type(name, (torch.autograd.Function,), members)

    def forward(ctx: Any, *args: Any) -> Any:
        output = rules.run(*args)
        rules.setup(ctx, args, output)
        return output

    # torch.func needs a separate setup_context, which makes `apply` several times slower.
    plain = function(forward=forward)
    transformable = function(forward=rules.run, setup_context=rules.setup, vmap=rules.vmap)

    def autograd_kernel(*args: Any) -> Any:
        if rules.needs_derivative(args):
            return plain.apply(*rules.with_defaults(args))
        return rules.run(*args)

    def functorch_kernel(*args: Any) -> Any:
        return transformable.apply(*rules.with_defaults(args))

    LIBRARY.impl(name, autograd_kernel, "Autograd")
    LIBRARY.impl(name, functorch_kernel, private.FUNCTORCH_KEY)
