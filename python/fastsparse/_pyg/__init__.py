"""The opt-in that runs PyG's layers and helpers on our kernels."""

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any


def accelerate_pyg(enabled: bool = True) -> None:
    """Fuses PyG's common layers, and sends its gathers and scatters to fastsparse; or undoes that.

    It affects this process, and existing models too, unless they were scripted already.
    `pyg_report()` tells which calls were fused.
    """
    from . import dispatch, helpers, points

    for original, replacement in helpers.replacements():
        old, new = (original, replacement) if enabled else (replacement, original)
        _rebind(old, new, spared=[helpers, points])
    dispatch.install(enabled)


def _rebind(old: Callable[..., Any], new: Callable[..., Any], spared: list[ModuleType]) -> None:
    """Layers import the helpers by name, so each loaded module has a reference of its own."""
    for module in list(sys.modules.values()):
        # Lazy modules answer any attribute access, even `__dict__`, by importing themselves.
        if type(module) is ModuleType and module not in spared:
            names = vars(module)
            names.update({name: new for name, value in list(names.items()) if value is old})
