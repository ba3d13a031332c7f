"""One call of a module that passes messages."""

import contextlib
from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.nn import Module, TransformerEncoder

from .._runtime.torch_private import CAN_FUSE
from . import report
from .deferred import run_in_scope, run_unfused, unwatched
from .layer_arguments import is_small, longest_index
from .layers import passes_messages
from .restart import Start, asks_for_an_address


class Shortcut(NamedTuple):
    """A quicker way to run a layer."""

    run: Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]  # returns None if it declines
    gains_on_small_graphs: bool


SHORTCUTS: dict[Any, Shortcut] = {}  # by the layer's `forward`
# For each class that has been fused, the code in it that cannot take a deferred tensor, if any.
_OBSTACLES: WeakKeyDictionary[type, str | None] = WeakKeyDictionary()


def new_call(layer_type: type) -> Callable[..., Any]:
    """Dynamo limits the compilations of each code object, so each class gets its own."""
    return FunctionType(_call.__code__.replace(co_name=f"call_{layer_type.__name__}"), globals())


def _call(layer: Any, /, *args: Any, **kwargs: Any) -> Any:
    if torch.compiler.is_compiling():
        _record_compilation(type(layer))
        return Module.__call__(layer, *args, **kwargs)
    shortcut = SHORTCUTS.get(type(layer).forward)
    if not (shortcut and shortcut.gains_on_small_graphs) and is_small((*args, *kwargs.values())):
        if passes_messages(type(layer)):
            report.note_small_call(type(layer))
        return Module.__call__(layer, *args, **kwargs)
    return _call_eagerly(layer, args, kwargs, shortcut)


@torch.compiler.assume_constant_result
def _record_compilation(layer_type: type) -> None:
    if passes_messages(layer_type):
        with report.LayerCall(report.name_of(layer_type)):
            report.note_declined("left to torch.compile (counted once for each compilation)")


@torch.compiler.disable
def _call_eagerly(
    layer: Any, args: tuple[Any, ...], kwargs: dict[str, Any], shortcut: Shortcut | None
) -> Any:
    layer_type: Any = type(layer)
    if isinstance(layer, TransformerEncoder):  # whose padding has other values under any mode
        with unwatched():
            return Module.__call__(layer, *args, **kwargs)
    is_read = any(isinstance(each, torch.fx.Proxy) for each in (*args, *kwargs.values()))
    if is_read or not passes_messages(layer_type):  # to_hetero only reads the model
        return Module.__call__(layer, *args, **kwargs)
    with report.LayerCall(report.name_of(layer_type)) as call:
        if shortcut is not None and (out := shortcut.run(layer, args, kwargs)) is not None:
            return out
        if _OBSTACLES.get(layer_type) is None and CAN_FUSE:
            with contextlib.suppress(_NeedsAddressError):
                return _call_fused(call, layer, args, kwargs)
        report.note_declined(_OBSTACLES.get(layer_type) or "this release of torch is not supported")
        return run_unfused(Module.__call__, (layer, *args), kwargs)


class _NeedsAddressError(Exception):
    """The call has been wound back, and can start again without fusion."""


def _call_fused(
    call: report.LayerCall, layer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    arguments = *args, *kwargs.values()
    own = [each for each in vars(layer).values() if type(each) in (Tensor, dict)]
    num_edges = max(longest_index(arguments), longest_index(own, 1))
    watches = num_edges >= 0
    start = Start(layer if watches and type(layer) not in _OBSTACLES else None, arguments)
    try:
        return run_in_scope(Module.__call__, (layer, *args), kwargs, num_edges if watches else None)
    except RuntimeError as error:
        if not asks_for_an_address(error) or not start.return_to():
            raise
        call.lasting_obstacle = "an extension reads the address of a message"
        raise _NeedsAddressError from error
    finally:
        if call.has_fused or call.lasting_obstacle:
            _OBSTACLES[type(layer)] = call.lasting_obstacle
