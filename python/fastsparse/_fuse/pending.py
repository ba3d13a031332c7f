"""A message that a program holds in a variable, until it is needed as a tensor."""

from __future__ import annotations

import math
import weakref
from typing import Any

import torch
from torch import Tensor

from .._runtime.modes import eagerly, is_traced
from .._runtime.torch_private import copy_on_write, in_func_transform, saved_tensor_hooks
from .message import Message
from .programs.autograd import evaluate, share_backward_pass
from .programs.calls import Call
from .programs.expressions import BY_EDGE, Node
from .programs.operands import Intermediate, Operand
from .sharing import store_shared


def autograd_context() -> tuple[Any, ...]:
    """A message lives within one. Custom functions, checkpoints and transforms start another."""
    modes = torch.is_grad_enabled(), torch.is_inference_mode_enabled()
    return *modes, saved_tensor_hooks(), in_func_transform()


class Pending:
    """If it needs a gradient, it has its place in the autograd graph from the start.

    That is `placeholder`, which has no data until the message is materialized. So the gradient of a
    value can still be asked for after a program has run past it.
    """

    def __init__(self, message: Message, base: Pending | None) -> None:
        self.message, self.base = message, base
        self.context = autograd_context()
        self.tensor: Tensor | None = None
        self.is_swapped = False  # whether the tensor is the very object that stood for it
        # The variables that would share its memory.
        self.aliases: list[weakref.ref[Any]] = [] if base is None else base.aliases
        self.placeholder: Tensor | None = None
        self._is_traced = is_traced()
        if message.requires_grad and not self._is_traced:
            if base is not None and base.placeholder is not None:
                self.placeholder = message.replay(base.placeholder)
            else:
                self.placeholder = evaluate(*self._bound(), message.like())
            self._value = Intermediate(copy_on_write(self.placeholder), message.axis, self)
            message.node = Node("intermediate", (message.node,), message.node.width, (self._value,))
        self.has_been_computed = False  # by a program that ran past it
        if message.has_products and base is None and message.dtype.is_floating_point:
            message.holders += (weakref.ref(self),)

    @property
    def root(self) -> Pending:
        return self if self.base is None else self.base.root

    @property
    def num_bytes(self) -> int:
        """What the tensor would allocate."""
        message = self.message
        is_new = self.base is None and not self._is_traced
        return math.prod(message.shape) * message.dtype.itemsize if is_new else 0

    def variables(self) -> list[Any]:
        return [variable for each in self.aliases if (variable := each()) is not None]

    def forget(self, variable: object) -> None:
        self.aliases[:] = [each for each in self.aliases if each() is not variable]

    def materialize(self) -> Tensor:
        if self.tensor is None:
            self.tensor = (
                self._fill() if self._is_traced else eagerly(self._fill, self.message.like())
            )
            self.placeholder = None  # which may come to hold this object
        return self.tensor

    def store(self) -> None:
        """Materializes it, and has the messages that are made from it read the tensor."""
        operand = Operand.snapshot(self.materialize(), self.message.axis, BY_EDGE)
        node = self.message.node
        node.op, node.inputs, node.parameters = "load", (), (operand,)

    def _bound(self) -> tuple[Call, list[Operand]]:
        return self.message.bind(BY_EDGE, "sum", self.message.dtype)

    def _fill(self) -> Tensor:
        has_history = self.context[0] and self.placeholder is None
        whole = None if self.base is None else self.base.materialize()
        if whole is None and self.context == autograd_context():
            store_shared(self.message, is_stored=True)
        with torch.inference_mode(self.context[1]), torch.set_grad_enabled(has_history):
            if whole is not None:
                values = self.message.replay(whole)
            elif self.placeholder is None:
                values = self.message.evaluate()
            else:
                values = evaluate(*self._bound())
        if self.placeholder is None:
            return values
        self.placeholder.data = values
        self._value.is_materialized = True
        share_backward_pass(self.placeholder)
        return self.placeholder
