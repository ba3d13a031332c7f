"""One call of a module that passes messages."""

import contextlib
import re
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.nn import Module, TransformerEncoder

from .._runtime.torch_private import CAN_FUSE, version_of
from . import report, sizes
from .checks import INDEX_TYPES
from .deferred import run_in_scope, run_unfused, unwatched
from .layers import passes_messages


class Shortcut(NamedTuple):
    """A quicker way to run a layer."""

    run: Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]  # returns None if it declines
    gains_on_small_graphs: bool


SHORTCUTS: dict[Any, Shortcut] = {}  # by the layer's `forward`
# For each class that has been fused, the code in it that cannot take a deferred tensor, if any.
_OBSTACLES: WeakKeyDictionary[type, str | None] = WeakKeyDictionary()
_NO_ADDRESS = re.compile("Cannot access data pointer|its data is not allocated yet")


def new_call(layer_type: type) -> Callable[..., Any]:
    """Dynamo limits the compilations of each code object, so each class gets its own."""
    return FunctionType(_call.__code__.replace(co_name=f"call_{layer_type.__name__}"), globals())


def _call(layer: Any, /, *args: Any, **kwargs: Any) -> Any:
    if torch.compiler.is_compiling():
        _record_compilation(type(layer))
        return Module.__call__(layer, *args, **kwargs)
    shortcut = SHORTCUTS.get(type(layer).forward)
    if not (shortcut and shortcut.gains_on_small_graphs) and _is_small((*args, *kwargs.values())):
        if passes_messages(type(layer)):
            report.note_small_call(type(layer))
        return Module.__call__(layer, *args, **kwargs)
    return _call_eagerly(layer, args, kwargs, shortcut)


def _is_small(arguments: tuple[Any, ...]) -> bool:
    """Judged by an `edge_index` and the features, since such a call would feel a closer look."""
    shapes = [(each.shape, each.dtype) for each in arguments if type(each) is Tensor]
    edges = [max(shape) for shape, dtype in shapes if dtype in INDEX_TYPES and shape[:-1] == (2,)]
    if not edges or not (features := [s for s, dtype in shapes if dtype.is_floating_point and s]):
        return False
    num_nodes = max(features[0]) if len(features[0]) > 2 else features[0][0]
    width = max(features[0].numel() // max(num_nodes, 1), sizes.USUAL_WIDTH)
    return not sizes.repays_sorting(max(edges), num_nodes, width)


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
    """C++ has been given a deferred tensor past the dispatcher, and the call can start again."""


def _call_fused(
    call: report.LayerCall, layer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    arguments = *args, *kwargs.values()
    own = [each for each in vars(layer).values() if type(each) in (Tensor, dict)]
    watches = _has_large_index(arguments) or _has_large_index(own, 1)
    start = _Start(layer if watches and type(layer) not in _OBSTACLES else None, arguments)
    try:
        return run_in_scope(Module.__call__, (layer, *args), kwargs, watches)
    except RuntimeError as error:
        if not _NO_ADDRESS.search(str(error)) or not start.return_to():
            raise
        call.lasting_obstacle = "an extension reads the address of a message"
        raise _NeedsAddressError from error
    finally:
        if call.has_fused or call.lasting_obstacle:
            _OBSTACLES[type(layer)] = call.lasting_obstacle


class _Start:
    """What a call may change before it has to start again. Only a first call pays for all of it."""

    def __init__(self, layer: Module | None, arguments: tuple[Any, ...]) -> None:
        self._versions = [(each, version_of(each)) for each in arguments if type(each) is Tensor]
        self._random = None if layer is None else torch.get_rng_state()
        norms = [] if layer is None else [m for m in layer.modules() if hasattr(m, "running_mean")]
        buffers = (each for norm in norms for each in norm.buffers(False) if type(each) is Tensor)
        self._statistics = [(each, each.clone()) for each in buffers]

    def return_to(self) -> bool:
        if any(version_of(tensor) != version for tensor, version in self._versions):
            return False
        if self._random is not None:
            torch.set_rng_state(self._random)
        for buffer, values in self._statistics:
            buffer.copy_(values)
        return True


def _has_large_index(values: Any, depth: int = 2) -> bool:
    """It looks into sequences, dicts, such as that of a module's buffers, and PyG's Data."""
    for value in values:
        if isinstance(value, Tensor):
            if (
                value.dtype in INDEX_TYPES
                and max(value.shape, default=0) >= sizes.LEAST_WATCHED_LENGTH
            ):
                return True
        elif depth > 0 and (parts := _parts_of(value)) and _has_large_index(parts, depth - 1):
            return True
    return False


def _parts_of(value: Any) -> Any:
    if type(value) is dict:
        return value.values()
    if isinstance(value, (tuple, list)):
        return value[:8]
    data_type: Any = getattr(sys.modules.get("torch_geometric.data.data"), "BaseData", ())
    if issubclass(type(value), data_type):
        return [each for store in value.stores for each in store.values()]
    return None
