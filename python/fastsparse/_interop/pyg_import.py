"""Lets PyG be imported on a torch without TorchScript.

Two of its modules pass a dataclass to `torch.jit.script` as they load. PyG imports our aliases, and
so this module, before it reaches them.
"""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

import torch

_MODULES = ("torch_geometric.nn.pool.select.base", "torch_geometric.nn.pool.connect.base")


class _Loader(SourceFileLoader):
    """Lends an identity function. Left in place, it would pass for TorchScript with other code."""

    def exec_module(self, module: ModuleType) -> None:
        names = vars(torch.jit)
        if "script" in names:  # as when one of the two modules imports the other
            super().exec_module(module)
            return
        names["script"] = lambda dataclass: dataclass
        try:
            super().exec_module(module)
        finally:
            del names["script"]


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name in _MODULES else None
        if spec is None or not isinstance(spec.loader, SourceFileLoader):
            return None
        spec.loader = _Loader(name, spec.loader.path)
        return spec


def register() -> None:
    if not hasattr(torch.jit, "script"):
        sys.meta_path.insert(0, _Finder())
