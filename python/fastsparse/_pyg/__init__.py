"""The opt-in that runs PyG's layers and helpers on our kernels."""

import importlib
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any


def accelerate_pyg(enabled: bool = True) -> None:
    """Fuses the message passing of every layer, PyG's or your own; or undoes that.

    It affects this process, and existing models too, unless they were scripted already.
    `pyg_report()` tells which calls were fused.
    """
    # First, since under `python -m fastsparse run` this import calls this function.
    importlib.import_module("torch_geometric")
    from .._fuse import graphs, layers
    from .._plan.index_plan import forget_plans
    from . import dispatch, helpers, loops, matrices, points

    pairs = [pair if enabled else pair[::-1] for pair in helpers.replacements()]
    _rebind({id(old): new for old, new in pairs}, spared=[helpers, loops, matrices, points])
    for part in dispatch, layers, graphs:
        part.install(enabled)
    if not enabled:
        forget_plans()


def _rebind(by_id: dict[int, Callable[..., Any]], spared: list[ModuleType]) -> None:
    """Layers import the helpers by name, so each loaded module has a reference of its own."""
    for module in list(sys.modules.values()):
        # Lazy modules answer any attribute access, even `__dict__`, by importing themselves.
        if type(module) is ModuleType and module not in spared:
            names = vars(module)
            if not by_id.keys().isdisjoint(map(id, list(names.values()))):
                names.update({k: by_id[id(v)] for k, v in list(names.items()) if id(v) in by_id})
