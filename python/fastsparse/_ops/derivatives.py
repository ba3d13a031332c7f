"""Turns derivative formulas into an operator's autograd and torch.func kernels.

A formula is a function whose first parameter is the incoming gradient or tangent. Its other
parameters ask for things by name:

- an argument of the operator's schema, or one of its outputs;
- `<argument>_shape`, which does not keep that tensor alive;
- any name annotated with a NamedTuple, whose fields ask in the same way.

Only what the needed formulas ask for is saved. Formulas are written in differentiable operators,
so that gradients of every order follow.
"""

import functools
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from .. import _torch_private as private
from .library import LIBRARY

Formula = Callable[..., Any]
Values = dict[str, Any]

# Given the operator, its arguments and the names of those with a leading batch axis, makes one call
# for the whole batch. Returns None if it cannot.
BatchRule = Callable[[Any, Values, set[str]], Any]


class Derivative(NamedTuple):
    backward: Formula
    forward: Formula | None = None  # None where the operator is linear in the argument
    part: int | None = None  # of the result of a backward formula that several arguments share


@functools.cache
def _parameters(formula: Formula) -> list[tuple[str, Any]]:
    """Each parameter after the first, with its NamedTuple class if it has one."""
    hints = list(typing.get_type_hints(formula).items())[1:-1]
    return [(name, hint if hasattr(hint, "_fields") else None) for name, hint in hints]


@functools.cache
def _asked_by(formula: Formula) -> list[str]:
    return [
        field
        for name, bundle in _parameters(formula)
        for field in (bundle._fields if bundle else [name])
    ]


def _look_up(values: Values, name: str) -> Any:
    if name in values or not name.endswith("_shape"):
        return values.get(name)
    tensor = values[name.removesuffix("_shape")]
    return None if tensor is None else tensor.shape


def _evaluate(formula: Formula, incoming: Tensor, values: Values) -> Tensor:
    arguments = [
        bundle(*[_look_up(values, field) for field in bundle._fields])
        if bundle
        else _look_up(values, name)
        for name, bundle in _parameters(formula)
    ]
    return formula(incoming, *arguments)


class _Saved(NamedTuple):
    """What a context holds besides its saved tensors."""

    constants: Values
    tensor_names: list[str]

    @staticmethod
    def split(values: Values) -> tuple["_Saved", list[Tensor]]:
        tensors = {name: value for name, value in values.items() if isinstance(value, Tensor)}
        constants = {name: value for name, value in values.items() if name not in tensors}
        return _Saved(constants, list(tensors)), list(tensors.values())

    def joined(self, tensors: Sequence[Tensor]) -> Values:
        return self.constants | dict(zip(self.tensor_names, tensors, strict=True))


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

    def with_defaults(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        return args + self.defaults[len(args) :]

    def needs_derivative(self, args: tuple[Any, ...]) -> bool:
        if torch.is_grad_enabled():
            for position in self.derivatives:
                if position < len(args) and getattr(args[position], "requires_grad", False):
                    return True
        return private.in_forward_ad()

    def run(self, *args: Any) -> Any:
        return private.call_below_autograd(self.operator, *args)

    def setup(self, ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        values = dict(zip(self.names, inputs, strict=True))
        if isinstance(output, Tensor):
            values["result"] = output
        else:
            values.update(zip(self.outputs, output, strict=True))
            ctx.mark_non_differentiable(*(o for o in output if o is not values["result"]))
        ctx.set_materialize_grads(False)
        asked = {
            name: _look_up(values, name)
            for position, derivative in self.derivatives.items()
            if ctx.needs_input_grad[position]
            for name in _asked_by(derivative.backward)
        }
        ctx.for_backward, tensors = _Saved.split(asked)
        if private.in_forward_ad():
            # Under vmap, torch keeps one list of batch axes for both directions.
            ctx.for_backward, tensors = _Saved.split(values)
            ctx.save_for_forward(*tensors)
        ctx.save_for_backward(*tensors)

    def backward(self, ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        gradients: list[Tensor | None] = [None] * len(self.names)
        grad = grads[self.result_position]
        if grad is not None:
            values = ctx.for_backward.joined(ctx.saved_tensors)
            results: dict[Formula, Any] = {}
            for position, (formula, _, part) in self.derivatives.items():
                if ctx.needs_input_grad[position]:
                    if formula not in results:
                        results[formula] = _evaluate(formula, grad, values)
                    result = results[formula]
                    gradients[position] = result if part is None else result[part]
        return tuple(gradients)

    def jvp(self, ctx: Any, *tangents: Tensor | None) -> Any:
        with private.outer_tangents_tracked() as is_nested:
            saved = [unpack_dual(t).primal if is_nested else t for t in ctx.saved_tensors]
            values = ctx.for_backward.joined(saved)
            terms = [
                self._push_forward(position, tangent, values)
                for position in self.derivatives
                if (tangent := tangents[position]) is not None
            ]
            total = functools.reduce(torch.add, terms)
        if len(self.outputs) == 1:
            return total
        return tuple(total if name == "result" else None for name in self.outputs)

    def _push_forward(self, position: int, tangent: Tensor, values: Values) -> Tensor:
        formula = self.derivatives[position].forward
        if formula is not None:
            return _evaluate(formula, tangent, values)
        args = [values[name] for name in self.names]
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
