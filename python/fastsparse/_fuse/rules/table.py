"""Finds a rule by the function that torch hands to `__torch_function__`."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.nn import functional

from ..._runtime.torch_private import builtins

Rule = Callable[..., Any]
_Rule = TypeVar("_Rule", bound=Rule)

RULES: dict[Any, Rule] = {}
# The functions that write their result into their first argument.
IN_PLACE: set[Any] = set()
# The gathers and scatters, whose rules also take calls without a message.
ON_TENSORS: set[Any] = set()
# The functions that may return a new tensor with a row for each edge, without reading a message.
ALLOCATING: set[Any] = set()


def functions_named(name: str) -> list[Any]:
    found = (getattr(home, name, None) for home in (torch, builtins, Tensor, functional))
    return list(dict.fromkeys(filter(callable, found)))


def rule(*functions: Any, on_tensors: bool = False) -> Callable[[_Rule], _Rule]:
    """A name stands for torch's function, the method, the functional, and their in-place forms."""

    def register(body: _Rule) -> _Rule:
        for each in functions:
            in_place = functions_named(each + "_") if isinstance(each, str) else []
            found = functions_named(each) + in_place if isinstance(each, str) else [each]
            RULES.update(dict.fromkeys(found, body))
            IN_PLACE.update(in_place)
            ON_TENSORS.update(found if on_tensors else ())
        return body

    return register
