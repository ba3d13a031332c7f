"""Every private torch name that the Python layer uses. Each has a test."""

import contextlib
import typing
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

import torch
from torch import Tensor

_Function = TypeVar("_Function", bound=Callable[..., Any])

# The key at which torch.func transforms first see an operator.
FUNCTORCH_KEY = "FuncTorchDynamicLayerFrontMode"

below_autograd = torch._C._AutoDispatchBelowAutograd
in_func_transform = torch._C._are_functorch_transforms_active

if TYPE_CHECKING:
    from typing import overload as script_overload
else:
    script_overload = torch.jit._overload

__all__ = ["script_overload"]


def python_only(method: _Function) -> _Function:
    """Hides a method from TorchScript, whatever its signature."""
    return typing.cast(_Function, torch._jit_internal._drop(method))


def arguments_of(operator: Any) -> dict[str, Any]:
    """The names of an operator's arguments, with their defaults."""
    return {argument.name: argument.default_value for argument in operator._schema.arguments}


def version_of(tensor: Tensor) -> int:
    """Grows with each in-place edit that autograd can see."""
    return 0 if tensor.is_inference() else tensor._version


def in_forward_ad() -> bool:
    return torch.autograd.forward_ad._current_level >= 0


@contextlib.contextmanager
def outer_tangents_tracked() -> Iterator[bool]:
    """Lets a forward-mode rule be differentiated by an enclosing jvp; yields whether one exists.

    torch runs such rules with forward mode off, which would make jacfwd(jacfwd(f)) silently wrong.
    """
    is_nested = torch._functorch.eager_transforms.JVP_NESTING > 1
    with torch.autograd.forward_ad._set_fwd_grad_enabled(is_nested):
        yield is_nested
