"""Gives an operator its autograd and torch.func kernels, and a shortcut past them.

Derivatives are written in differentiable operators, so that those of every order follow.
"""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar, cast

import torch
from torch import Tensor, is_grad_enabled
from torch.autograd.forward_ad import unpack_dual
from torch.compiler import is_dynamo_compiling

from ..._runtime import torch_private as private
from ..._runtime.errors import raise_if_tagged
from ..._runtime.modes import is_recording
from ..._runtime.torch_private import (
    call_below_autograd,
    in_forward_ad,
    is_unobserved,
    is_unwrapped,
    keeps_graph,
)
from ..._runtime.torchscript import scripted_as
from ..cache import PLAIN_TYPES, PlanInterface
from .library import LIBRARY
from .recording import call_for_record

_Wrapper = TypeVar("_Wrapper", bound=Callable[..., Any])
Arguments = tuple[Any, ...]
Gradients = tuple[Tensor | None, ...]

# Given the operator, its arguments and the positions of those with a leading batch axis, makes one
# call for the whole batch. Returns None if it cannot.
BatchRule = Callable[[Any, list[Any], list[int]], Any]


class Derivatives(Protocol):
    """The methods of an autograd.Function, for an operator whose first result alone has a gradient.

    `backward` gets that gradient, and may leave out trailing Nones. `jvp` gets a tangent or None
    for each argument, and returns that of the first result. A plan goes in `ctx.cache`.
    """

    def setup_context(self, ctx: Any, inputs: Arguments, output: Any) -> None: ...
    def backward(self, ctx: Any, grad: Tensor) -> Gradients: ...
    @property
    def jvp(self) -> Callable[..., Tensor]: ...


def save(ctx: Any, *tensors: Tensor | None) -> None:
    """`backward` finds them in `ctx.saved_tensors`, and `jvp` in `primals(ctx)`."""
    ctx.save_for_backward(*tensors)
    if ctx.may_need_jvp:
        ctx.save_for_forward(*tensors)


def primals(ctx: Any) -> list[Any]:
    return [None if t is None else unpack_dual(t, level=0).primal for t in ctx.saved_tensors]


def needs_derivative(ctx: Any) -> Sequence[bool]:
    """Like `ctx.needs_input_grad`, which knows nothing of tangents."""
    needs = ctx.needs_input_grad
    return [True] * len(needs) if ctx.may_need_jvp else needs


def total(*terms: Tensor | None) -> Tensor:
    """The sum of the terms of a tangent, of which at least one is there."""
    return functools.reduce(torch.add, [term for term in terms if term is not None])


def may_be_differentiated() -> bool:
    """Whether a gradient that is computed now needs derivatives of its own."""
    return is_grad_enabled() or in_forward_ad()


def is_plain_call(args: Arguments) -> bool:
    """Whether the call is in eager reverse mode, on ordinary tensors, with nothing watching."""
    return (
        not is_dynamo_compiling()
        and PLAIN_TYPES.issuperset(map(type, args))
        and is_unobserved(args[0])
    )


def is_recorded(*tensors: Tensor | None) -> bool:
    """Whether autograd has to see a call on these."""
    return in_forward_ad() or (
        is_grad_enabled() and any(t is not None and t.requires_grad for t in tensors)
    )


def _with_token(args: Arguments) -> Arguments:
    return (*args[:-1], args[-1].token) if isinstance(args[-1], PlanInterface) else args


def call_with_cache(operator: Any, kernel: Callable[..., Any], *args: Any) -> Any:
    """For an operator without derivatives that has a Python kernel, and `cache` last."""
    if isinstance(args[-1], PlanInterface) and is_plain_call(args):
        return kernel(*args)
    return operator(*_with_token(args))


def _skip_zeros(ctx: Any, output: Any) -> None:
    """Absent tangents, and the gradients of further results, then arrive as None."""
    ctx.set_materialize_grads(False)
    if type(output) is tuple:
        ctx.num_outputs = len(output)
        ctx.mark_non_differentiable(*output[1:])


class _Operator:
    """One operator's derivatives, in the forms in which torch asks for them."""

    def __init__(
        self,
        name: str,
        wrapper: Callable[..., Any],
        inputs: Sequence[str],
        derivatives: Derivatives,
        batch_rule: BatchRule | None,
        cached_kernel: Callable[..., Any] | None,
    ) -> None:
        self.overload = getattr(torch.ops.fastsparse, name).default
        self.bare = private.bare(self.overload)
        parameters = inspect.signature(wrapper).parameters
        self.defaults = tuple(parameter.default for parameter in parameters.values())
        self.positions = [list(parameters).index(name) for name in inputs]
        self.derivatives = derivatives
        self.batch_rule = batch_rule
        self.cached_kernel = cached_kernel

        def function(**methods: Callable[..., Any]) -> Any:
            methods |= {"backward": self.backward, "jvp": self.jvp}
            members = {key: staticmethod(method) for key, method in methods.items()}
            return type(name, (torch.autograd.Function,), members)

        # torch.func needs a separate setup_context, which makes `apply` several times slower.
        self.reverse = function(forward=functools.partial(self.forward, False))
        self.dual = function(forward=functools.partial(self.forward, True))
        self.transformable = function(
            forward=lambda *args: self.run(args), setup_context=self.func_setup, vmap=self.vmap
        )
        # The Python part of `apply` only looks for transforms, which a plain call has ruled out.
        self.record = super(torch.autograd.Function, self.reverse).apply  # type: ignore[misc]

    def autograd_kernel(self, *args: Any) -> Any:
        all_args = args + self.defaults[len(args) :]
        inputs = [all_args[position] for position in self.positions]
        # A compiled graph enters forward mode unseen by `in_forward_ad`.
        tangents = (unpack_dual(t, level=0).tangent for t in inputs if t is not None)
        if in_forward_ad() or any(tangent is not None for tangent in tangents):
            return self.dual.apply(*all_args)
        if is_recorded(*inputs):
            return self.reverse.apply(*all_args)
        return self.run(args)

    def func_kernel(self, *args: Any) -> Any:
        return self.transformable.apply(*args, *self.defaults[len(args) :])

    def run(self, args: Arguments) -> Any:
        if isinstance(args[-1], PlanInterface):
            if self.cached_kernel is not None:
                return self.cached_kernel(*args)
            args = args[:-1]
        return call_below_autograd(self.bare, args)

    def forward(self, may_need_jvp: bool, ctx: Any, *args: Any) -> Any:
        output = self.run(args)
        ctx.may_need_jvp = may_need_jvp
        if may_need_jvp or type(output) is tuple:
            _skip_zeros(ctx, output)
        self.derivatives.setup_context(ctx, args, output)
        return output

    def func_setup(self, ctx: Any, inputs: Arguments, output: Any) -> None:
        ctx.may_need_jvp = in_forward_ad() or private.in_func_jvp()
        _skip_zeros(ctx, output)
        self.derivatives.setup_context(ctx, inputs, output)

    def backward(self, ctx: Any, grad: Tensor | None, *_: None) -> Gradients:
        gradients = () if grad is None else self.derivatives.backward(ctx, grad)
        if not keeps_graph():
            ctx.cache = None  # like the saved tensors, since a summed loss keeps its nodes alive
        return gradients + (None,) * (len(self.defaults) - len(gradients))

    def jvp(self, ctx: Any, *tangents: Tensor | None) -> Any:
        with private.forward_ad_enabled():
            tangent = self.derivatives.jvp(ctx, *tangents)
        num_outputs = getattr(ctx, "num_outputs", 1)
        return tangent if num_outputs == 1 else (tangent, *[None] * (num_outputs - 1))

    def vmap(self, info: Any, in_dims: Sequence[int | None], *args: Any) -> tuple[Any, int]:
        batched = [position for position, dim in enumerate(in_dims) if dim is not None]
        args = tuple(
            a if d is None else a.movedim(d, 0) for a, d in zip(args, in_dims, strict=True)
        )
        output = self.batch_rule(self.overload, list(args), batched) if self.batch_rule else None
        if output is not None:
            return output, 0
        each = [
            self.overload(*(arg[i] if at in batched else arg for at, arg in enumerate(args)))
            for i in range(info.batch_size)
        ]
        if isinstance(each[0], Tensor):
            return torch.stack(each), 0
        return tuple(map(torch.stack, zip(*each, strict=True))), 0


def differentiable(
    name: str,
    inputs: Sequence[str],
    derivatives: Derivatives,
    batch_rule: BatchRule | None = None,
    cached_kernel: Callable[..., Any] | None = None,
) -> Callable[[_Wrapper], _Wrapper]:
    """Registers an operator's derivatives in `inputs`, and gives its wrapper the eager shortcut.

    The wrapper has the operator's arguments and defaults, only calls it, and is always given every
    argument. On a small graph, a pass through the dispatcher to our autograd kernel costs as much
    as the product, so a plain eager call does that kernel's work directly. It may then carry a
    plan as its last argument, which the dispatcher could not. `cached_kernel` runs such a
    call, for an operator that reads that cache itself; the others hand it to their gradients.
    """

    def decorate(wrapper: _Wrapper) -> _Wrapper:
        operator = _Operator(name, wrapper, inputs, derivatives, batch_rule, cached_kernel)
        LIBRARY.impl(name, operator.autograd_kernel, "Autograd")
        if private.func_key is not None:
            LIBRARY.impl(name, operator.func_kernel, private.func_key.name)
        positions, record, run = operator.positions, operator.record, operator.run

        @scripted_as(wrapper)
        @functools.wraps(wrapper)
        def call(*args: Any) -> Any:
            try:
                if not is_plain_call(args):
                    if is_recording():
                        return call_for_record(wrapper, *_with_token(args))
                    return wrapper(*_with_token(args))
                records = False
                for position in positions if is_grad_enabled() else ():
                    if (tensor := args[position]) is not None:
                        if not is_unwrapped(tensor):
                            return operator.overload(*_with_token(args))
                        records = records or tensor.requires_grad
                return record(*args) if records else run(args)
            except Exception as error:
                raise_if_tagged(error)
                raise

        vars(call)["operator"] = operator.overload
        return cast(_Wrapper, call)

    return decorate
