"""Fusion in eager code: a gather returns a tensor without data, which records what is done to it.

Any use that has no rule gives it its data, and turns the very object into an ordinary tensor. So
does the end of the layer's call, and so no deferred tensor outlives that.
"""

from __future__ import annotations

import contextlib
import sys
import threading
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torch.nn.functional import linear
from torch.overrides import TorchFunctionMode

from .._runtime import torch_private as private
from .._runtime.modes import is_eager
from . import report
from .calls import Caller, Variable, mapped
from .pending import Pending, autograd_context
from .programs.expressions import WIDE
from .rules import ALLOCATING, ON_TENSORS

# `tensor.data = value` does not ask the value's `__torch_function__`.
_SET_DATA = Tensor.data.__set__  # type: ignore[attr-defined]
_WATCHED = frozenset([*ON_TENSORS, _SET_DATA])


class _WithGradientOf(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, source: Tensor, result: list[Tensor]) -> Tensor:
        ctx.set_materialize_grads(False)
        return result[0]

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> tuple[Tensor | None, None]:
        return grad, None


class Deferred(Tensor, Variable):
    """It is part of the autograd graph, for TorchScript and custom functions, which ask no rule."""

    history: Any  # its grad_fn, as far as `pending` knows

    @staticmethod
    def of(pending: Pending) -> Deferred:
        message = pending.message
        tensor = private.without_data(Deferred, message.shape, message.dtype, message.device)
        if pending.placeholder is not None:
            tensor = _WithGradientOf.apply(pending.placeholder, [tensor])
        tensor.pending, tensor.history = pending, tensor.grad_fn
        if _STATE.scope is not None:
            _STATE.scope.num_edges = max(_STATE.scope.num_edges, message.num_edges)
            _STATE.scope.tensors.append(weakref.ref(tensor))
            private.before_each_compilation(_resolve_for_dynamo)
        return tensor

    def is_pending(self) -> bool:
        return self.grad_fn is self.history and super().is_pending()

    def resolve(self) -> Tensor:
        pending = self.pending
        tensor = pending.materialize()
        if self.grad_fn is not self.history:  # TorchScript or a custom function has edited it
            with torch.enable_grad():
                pending.tensor = tensor = _WithGradientOf.apply(self, [tensor.detach()])
            self.history = self.grad_fn
        # A custom function compares what it returns with what it was given.
        if pending.context != autograd_context() or pending.is_swapped:
            return tensor
        private.swap_tensors(self, tensor)
        vars(tensor).update(pending=vars(self).pop("pending"), history=vars(self).pop("history"))
        pending.tensor, pending.is_swapped = self, True
        pending.forget(self)
        return self

    def become(self, other: Any) -> None:
        private.swap_tensors(self, other)
        self.pending, other.pending = other.pending, self.pending
        self.history, other.history = other.history, self.history

    @classmethod
    def __torch_function__(
        cls, func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        return call(func, args, kwargs or {})

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        with private.without_torch_function():
            args, kwargs = mapped(_data_of, Deferred, (tuple(args), kwargs or {}))
        return func(*args, **kwargs)


def _data_of(tensor: Deferred) -> Tensor:
    _CALLER.note("TorchScript or C++", tensor.pending)
    return tensor.pending.materialize().detach()


def _running_line() -> str:
    frame: Any = sys._getframe()
    while frame and frame.f_globals.get("__name__", "").startswith(("torch.", "fastsparse.")):
        frame = frame.f_back
    return "" if frame is None else f" at {frame.f_code.co_filename}:{frame.f_lineno}"


_CALLER = Caller(Deferred.of, _running_line)


def call(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """The function's result, which is deferred if it is a message."""
    is_done, result = try_rule(function, args, kwargs)
    out = result if is_done else function(*result[0], **result[1])
    if type(out) is Tensor and function in ALLOCATING and (is_done or result[0] is args):
        _note_allocation(function, out, is_declined=not is_done)
    return out


def _note_allocation(function: Any, tensor: Tensor, is_declined: bool) -> None:
    """A gather that ran as written takes as much memory as a stored message, and so does noise."""
    scope = _STATE.scope
    if scope is None or not tensor.is_floating_point() or tensor._base is not None:
        return
    if scope.num_edges in tensor.shape and tensor.numel() >= WIDE * scope.num_edges > 0:
        report.note_allocated(function.__name__, is_declined, _running_line(), tensor.nbytes)


@torch.compiler.disable
def try_rule(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[bool, Any]:
    with private.without_torch_function():
        return _CALLER.call(function, args, kwargs, may_gather())


class Scope:
    """The call of the outermost layer in one autograd context."""

    def __init__(self) -> None:
        self.context = autograd_context()
        self.tensors: list[weakref.ref[Tensor]] = []
        self.is_watched = False
        self.num_edges = 0  # of the innermost layer, as its indices and gathers tell

    def sees(self, function: Any, args: Sequence[Any]) -> bool:
        """A Linear starts a message only from a tensor with a row for each edge."""
        if function is linear and self.is_watched and args and type(args[0]) is not Deferred:
            return isinstance(args[0], Tensor) and args[0].shape[:1] == (self.num_edges,)
        return self.is_watched

    def resolve_all(self, obstacle: str) -> None:
        for reference in self.tensors:
            if type(tensor := reference()) is Deferred:
                with private.without_torch_function():
                    _CALLER.resolved(tensor, obstacle)


class _State(threading.local):
    scope: Scope | None = None


_STATE = _State()


def _resolve_for_dynamo(*_: object) -> None:
    """It cannot compile a function for a deferred tensor, and would be asked to at each call."""
    scope = _STATE.scope
    if scope is not None and any(type(each()) is Deferred for each in scope.tensors):
        scope.resolve_all("a compiled function")
        report.note_unfusable("it calls a compiled function")


def may_gather() -> bool:
    """Not in a checkpoint within a layer, whose second run would come outside it."""
    scope = _STATE.scope
    return scope is not None and scope.context == autograd_context() and is_eager()


class _Watch(TorchFunctionMode):
    """Sees the gathers and scatters of ordinary tensors. It costs each call a few microseconds."""

    ignores_fastsparse = True  # so our operators keep their plans

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if not is_dynamo_compiling() and func in _WATCHED:
            scope = _STATE.scope
            if func == _SET_DATA or (scope is not None and scope.sees(func, args) and may_gather()):
                return call(func, args, kwargs or {})
        return func(*args, **(kwargs or {}))


def run_unfused(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    outer, _STATE.scope = _STATE.scope, None
    try:
        with private.without_torch_function():
            args, kwargs = _CALLER.resolved((args, kwargs), "a layer that is not fused")
        return function(*args, **kwargs)
    finally:
        _STATE.scope = outer


def run_in_scope(function: Any, args: Any, kwargs: dict[str, Any], num_edges: int | None) -> Any:
    """Calls a layer. Given `num_edges`, its own indexing is seen too, and not only PyG's."""
    outer = _STATE.scope
    scope = _STATE.scope = outer if outer and outer.context == autograd_context() else Scope()
    outer_edges, scope.num_edges = scope.num_edges, num_edges or scope.num_edges
    try:
        if scope.is_watched or num_edges is None:
            result = function(*args, **kwargs)
        else:
            with _watching(scope):
                result = function(*args, **kwargs)
        if scope is not outer:
            scope.resolve_all("it outlives the call")
        return result
    finally:
        _STATE.scope, scope.num_edges = outer, outer_edges


@contextlib.contextmanager
def _watching(scope: Scope) -> Iterator[None]:
    scope.is_watched = True
    try:
        with _Watch():
            yield
    finally:
        scope.is_watched = False


def unwatched() -> contextlib.AbstractContextManager[Any]:
    """For code that has no gather to be seen."""
    return private.without_innermost_mode(_Watch)
