"""Makes one call of a torch function: by its rule if it can, and else as it was written."""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from . import report
from .checks import UnsupportedError, allows_programs, require
from .message import Message
from .pending import Pending, autograd_context
from .programs.expressions import WIDE
from .rules import IN_PLACE, ON_TENSORS, RULES

# A longer chain is stored, as each program that extends it would run all of it again.
_DEEPEST = 48


class Variable:
    """What stands for a pending message in the caller's code."""

    pending: Pending

    def is_pending(self) -> bool:
        """Whether a rule may take its message."""
        return self.pending.context == autograd_context() and allows_programs()

    def resolve(self) -> Tensor:
        """The tensor that it stands for."""
        return self.pending.materialize()

    def become(self, other: Variable) -> None:
        self.pending = other.pending


def mapped(function: Callable[[Any], Any], kind: type, value: Any) -> Any:
    """The arguments, with the function applied to each one of that kind."""
    if isinstance(value, kind):
        return function(value)
    if isinstance(value, (tuple, list)):
        parts = [mapped(function, kind, each) for each in value]
        is_same = all(map(operator.is_, parts, value))
        return value if is_same else parts if isinstance(value, list) else tuple(parts)
    if type(value) is dict:
        return {name: mapped(function, kind, each) for name, each in value.items()}
    return value


class Caller:
    """`wrap` makes a variable of a message, and `locate` names the line that is running."""

    def __init__(self, wrap: Callable[[Pending], Variable], locate: Callable[[], str]) -> None:
        self._wrap, self._locate = wrap, locate

    def by_rule(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Raises UnsupportedError before it has changed anything."""
        variables: dict[Message, Variable] = {}

        def taken(variable: Variable) -> Message | Tensor:
            if variable.pending.root.tensor is not None:
                return variable.resolve()
            require(
                variable.is_pending(), "it is used in a custom function, a checkpoint or no_grad"
            )
            require(variable.pending.message.depth < _DEEPEST, "the message is too long")
            variables[variable.pending.message] = variable
            return variable.pending.message

        require(function in RULES, "")
        given, options = mapped(taken, Variable, (tuple(args), kwargs))
        require(bool(variables) or function in ON_TENSORS, "")
        is_edit = function in IN_PLACE or kwargs.get("inplace")
        if is_edit:
            is_alone = isinstance(given[0], Message) and len(args[0].pending.variables()) == 1
            require(is_alone, "it edits a tensor in place")
        try:
            result = RULES[function](*given, **options)
        except TypeError:
            raise UnsupportedError("it has other arguments") from None
        if not is_edit or result is given[0]:
            return mapped(lambda message: self._held(message, variables), Message, result)
        require((result.features, result.dtype) == (given[0].features, given[0].dtype), "")
        args[0].become(self._wrap(Pending(result, None)))
        args[0].pending.aliases.append(weakref.ref(args[0]))
        return args[0]

    def _held(self, message: Message, variables: dict[Message, Variable]) -> Variable:
        if message in variables:
            return variables[message]
        pending = Pending(
            message, None if message.base is None else variables[message.base].pending
        )
        variable = self._wrap(pending)
        pending.aliases.append(weakref.ref(variable))
        report.note_fused(pending.num_bytes)
        return variable

    def resolved(self, value: Any, obstacle: str) -> Any:
        """The arguments as tensors. The report gets the obstacle, if one of them is wide."""

        def tensor_of(variable: Variable) -> Tensor:
            self.note(obstacle, variable.pending)
            for other in variable.pending.variables():
                if other is not variable:
                    other.resolve()
            return variable.resolve()

        return mapped(tensor_of, Variable, value)

    def note(self, obstacle: str, pending: Pending) -> None:
        root = pending.root
        if root.tensor is None and root.message.node.width >= WIDE:
            report.note_stored(obstacle + self._locate(), root.num_bytes)

    def call(
        self, function: Any, args: Sequence[Any], kwargs: dict[str, Any], may_gather: bool = True
    ) -> tuple[bool, Any]:
        """True and the result, or False and the arguments for the call as it was written."""
        try:
            require(may_gather or function not in ON_TENSORS or _has_variables(args, kwargs), "")
            return True, self.by_rule(function, args, kwargs)
        except UnsupportedError as error:
            reason = str(error)
        if not _has_variables(args, kwargs):
            if reason:
                report.note_declined(reason)
            return False, (args, kwargs)
        name = getattr(function, "__name__", "a call")
        name = function.__self__.__name__ if name in ("__get__", "__set__") else name
        obstacle = f"{name} ({reason})" if reason else name
        arguments = self.resolved((tuple(args), kwargs), obstacle)
        if may_gather and function in ON_TENSORS:
            return self.call(function, *arguments)
        return False, arguments


def _has_variables(args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    found: list[Variable] = []
    mapped(found.append, Variable, (tuple(args), kwargs))
    return bool(found)
