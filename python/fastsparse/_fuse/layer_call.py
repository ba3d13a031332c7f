"""One call of a module that passes messages."""

from collections.abc import Callable
from types import FunctionType
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.nn import Module

from .._runtime.torch_private import can_fuse, version_of
from . import report, sizes
from .deferred import run_in_scope, run_unfused
from .layers import passes_messages
from .operands import INDEX_TYPES

# By a layer's `forward`: a quicker way to run it, which returns None if it declines.
SHORTCUTS: dict[Any, Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]] = {}
# The classes in which a deferred tensor has reached code that cannot take one, and that code.
_UNFUSED: WeakKeyDictionary[type, str] = WeakKeyDictionary()


def new_call(layer_type: type) -> Callable[..., Any]:
    """Dynamo limits the compilations of each code object, so each class gets its own."""
    return FunctionType(_call.__code__.replace(co_name=f"call_{layer_type.__name__}"), globals())


def _call(layer: Any, /, *args: Any, **kwargs: Any) -> Any:
    if torch.compiler.is_compiling():
        _record_compilation(type(layer))
        return Module.__call__(layer, *args, **kwargs)
    return _call_eagerly(layer, args, kwargs)


@torch.compiler.assume_constant_result
def _record_compilation(layer_type: type) -> None:
    if passes_messages(layer_type):
        with report.LayerCall(report.name_of(layer_type)):
            report.note_declined("left to torch.compile (counted once for each compilation)")


@torch.compiler.disable
def _call_eagerly(layer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    layer_type: Any = type(layer)
    is_read = any(isinstance(each, torch.fx.Proxy) for each in (*args, *kwargs.values()))
    if is_read or not passes_messages(layer_type):  # to_hetero only reads the model
        return Module.__call__(layer, *args, **kwargs)
    with report.LayerCall(report.name_of(layer_type)) as call:
        shortcut = SHORTCUTS.get(layer_type.forward)
        if shortcut is not None and (out := shortcut(layer, args, kwargs)) is not None:
            return out
        if layer_type not in _UNFUSED and can_fuse():
            try:
                return _call_fused(layer, args, kwargs)
            except _NeedsAddressError:
                call.lasting_obstacle = "an extension reads the address of a message"
            finally:
                if call.lasting_obstacle is not None:
                    _UNFUSED[layer_type] = call.lasting_obstacle
        report.note_declined(_UNFUSED.get(layer_type, "this release of torch is not supported"))
        return run_unfused(Module.__call__, (layer, *args), kwargs)


class _NeedsAddressError(Exception):
    """C++ has been given a deferred tensor past the dispatcher, and the call can start again."""


def _call_fused(layer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    arguments = *args, *kwargs.values()
    versions = _versions(arguments)
    own = [each for each in vars(layer).values() if type(each) in (Tensor, dict)]
    watches = _has_large_index(arguments) or _has_large_index(own, 1)
    try:
        return run_in_scope(Module.__call__, (layer, *args), kwargs, watches)
    except RuntimeError as error:
        if "Cannot access data pointer" in str(error) and versions == _versions(arguments):
            raise _NeedsAddressError from error
        raise


def _versions(arguments: tuple[Any, ...]) -> list[int]:
    return [version_of(each) for each in arguments if type(each) is Tensor]


def _has_large_index(values: Any, depth: int = 2) -> bool:
    """It looks into sequences, dicts, such as that of a module's buffers, and PyG's Data."""
    for value in values:
        if isinstance(value, Tensor):
            if value.dtype in INDEX_TYPES and value.numel() >= sizes.LEAST_WATCHED_ELEMENTS:
                return True
        elif depth > 0 and (parts := _parts_of(value)) and _has_large_index(parts, depth - 1):
            return True
    return False


def _parts_of(value: Any) -> Any:
    if type(value) is dict:
        return value.values()
    if isinstance(value, (tuple, list)):
        return value[:8]
    if hasattr(type(value), "stores"):
        return [each for store in value.stores for each in store.values()]
    return None
