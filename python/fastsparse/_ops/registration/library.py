"""The handle through which Python adds to the `fastsparse` operator namespace."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch

from ..._runtime.torch_private import func_key

_Function = TypeVar("_Function", bound=Callable[..., Any])

LIBRARY = torch.library.Library("fastsparse", "FRAGMENT")


def fake(*names: str) -> Callable[[_Function], _Function]:
    """Registers a function as the fake kernel of the named operators."""

    def register(function: _Function) -> _Function:
        for name in names:
            torch.library.register_fake(f"fastsparse::{name}", function, lib=LIBRARY)
        return function

    return register


def python_operator(schema: str) -> Callable[[_Function], _Function]:
    """Defines an operator that compilers do not look into, with a function as its kernel."""

    def register(function: _Function) -> _Function:
        # What it keeps in a cache must not lie in the memory pool of Inductor's CUDA graphs.
        tags = (torch.Tag.cudagraph_unsafe,) if "Tensor? cache" in schema else ()
        name = LIBRARY.define(schema, tags=tags)
        LIBRARY.impl(name, function, "CompositeExplicitAutograd")
        return function

    return register


def composite_operator(
    schema: str, function: Callable[..., Any], library: torch.library.Library = LIBRARY
) -> None:
    """Defines an operator that only calls others. Autograd and the compilers see through it."""
    name = library.define(schema)
    for key in "CompositeImplicitAutograd", *([] if func_key is None else [func_key.name]):
        library.impl(name, function, key)
