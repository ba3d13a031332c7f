"""What TorchScript needs in order to compile the package.

It also shapes code elsewhere: calls between methods spell out their default arguments, a class sets
every field in its constructor, and `if not torch.jit.is_scripting()` hides Python from it.
"""

import typing
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Optional, TypeVar

import torch
from torch import Tensor

from . import torch_private as private

_Function = TypeVar("_Function", bound=Callable[..., Any])

# In a method's annotations it resolves no dotted name, and no `|` inside brackets.
Device = torch.device
DType = torch.dtype
IndicesAndValue = tuple[Tensor, Tensor, Optional[Tensor]]  # noqa: UP045
OptionalIndices = tuple[Optional[Tensor], Optional[Tensor]]  # noqa: UP045

if TYPE_CHECKING:
    from typing import overload
else:
    overload = private.script_overload or typing.overload

__all__ = ["overload"]


def python_only(method: _Function) -> _Function:
    """Hides a method from TorchScript, whatever its signature."""
    return method if private.script_drop is None else private.script_drop(method)


def scripted_as(plain: Callable[..., Any]) -> Callable[[_Function], _Function]:
    """Makes TorchScript compile `plain` wherever it meets the decorated function."""

    def mark(function: _Function) -> _Function:
        function.__prepare_scriptable__ = lambda: plain  # type: ignore[attr-defined]
        return function

    return mark
