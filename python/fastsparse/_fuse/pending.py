"""A message that a program holds in a variable, until it is needed as a tensor."""

from __future__ import annotations

import math
import weakref
from typing import Any

import torch
from torch import Tensor

from .._runtime.modes import is_traced
from .._runtime.torch_private import copy_on_write, saved_tensor_hooks
from .message import Message
from .programs.autograd import Intermediate, evaluate
from .programs.expressions import BY_EDGE, Node


def autograd_context() -> tuple[Any, ...]:
    """A message lives within one. Custom functions and checkpoints each start another."""
    return torch.is_grad_enabled(), torch.is_inference_mode_enabled(), saved_tensor_hooks()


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
        if message.requires_grad and not is_traced():
            self._call = message.bind(BY_EDGE, "sum", message.dtype)
            self.placeholder = evaluate(*self._call, message.like())[0]
            self._value = Intermediate(copy_on_write(self.placeholder), message.axis, self)
            message.node = Node("intermediate", (message.node,), message.node.width, (self._value,))

    @property
    def root(self) -> Pending:
        return self if self.base is None else self.base.root

    @property
    def num_bytes(self) -> int:
        """What the tensor would allocate."""
        message = self.message
        is_new = self.base is None and not is_traced()
        return math.prod(message.shape) * message.dtype.itemsize if is_new else 0

    def variables(self) -> list[Any]:
        return [variable for each in self.aliases if (variable := each()) is not None]

    def forget(self, variable: object) -> None:
        self.aliases[:] = [each for each in self.aliases if each() is not variable]

    def materialize(self, as_view: bool = False) -> Tensor:
        """A view that a program has read keeps its placeholder, unless `as_view`."""
        if self.tensor is None:
            with torch.inference_mode(self.context[1]), torch.set_grad_enabled(self.context[0]):
                self.tensor = (
                    self._computed() if self.base is None else self._viewed(self.base, as_view)
                )
            self.placeholder = None  # which may come to hold this object
        return self.tensor

    def _computed(self) -> Tensor:
        if self.placeholder is None:
            return self.message.evaluate()
        with torch.no_grad():
            return self._filled(evaluate(*self._call)[0])

    def _viewed(self, base: Pending, as_view: bool) -> Tensor:
        whole = base.materialize(as_view)
        view = self.message.replay(whole)
        if self.placeholder is not None and self._value.is_used and not as_view:
            return self._filled(view.detach())
        return view.view_as(view) if view is whole else view

    def _filled(self, values: Tensor) -> Tensor:
        assert self.placeholder is not None
        self.placeholder.data = values
        self._value.is_materialized = True
        return self.placeholder
