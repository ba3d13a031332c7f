"""Decides what the name of a replaced package imports. An original always comes first."""

import importlib.util
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path


def _candidates(name: str) -> Iterator[ModuleSpec | None]:
    for entry in sys.path:
        yield PathFinder.find_spec(name, [entry])
    # Editable installs bring finders of their own.
    for finder in sys.meta_path:
        if hasattr(finder, "find_spec"):
            yield finder.find_spec(name, None)


def _is_original(spec: ModuleSpec) -> bool:
    """A folder that an uninstall left behind has no origin, and an alias imports this module."""
    if not spec.origin:
        return False
    origin = Path(spec.origin)
    return origin.suffix != ".py" or f"from {__name__} import".encode() not in origin.read_bytes()


def _import(spec: ModuleSpec | None) -> None:
    """Takes the place of the module of that name which is being imported."""
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)


def give_way(name: str) -> bool:
    """Imports the original in place of the alias that is being imported, if there is one."""
    for spec in _candidates(name):
        if spec is not None and spec.loader is not None and _is_original(spec):
            _import(spec)
            return True
    return False


def serve_optional(name: str) -> None:
    """Imports an alias that is not on the path. Installed stand-ins call this by name."""
    _import(PathFinder.find_spec(name, [str(Path(__file__).with_name("_fastsparse_optional"))]))
