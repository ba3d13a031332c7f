"""Switches fusion on as the process imports what it applies to, and imports nothing before.

Programs set variables such as CUDA_VISIBLE_DEVICES ahead of their own `import torch`.
"""

import importlib.util
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any


def _step_after(name: str) -> tuple[str, str] | None:
    """The module of ours, and the function in it, to call once that module has been imported."""
    if name == "torch_geometric":
        return "fastsparse", "accelerate_pyg"
    # If it is fastsparse that imports torch, it is still incomplete afterwards.
    if name == "fastsparse" or (name == "torch" and "fastsparse" not in sys.modules):
        return "fastsparse._fuse.layers", "install"
    if name == getattr(
        sys.modules.get("fastsparse._runtime.torch_private"), "INDUCTOR_ENTRY", None
    ):
        return "fastsparse._fuse.graphs", "install"
    return None


class _AfterImport:
    """Leaves the finding to the others. It stays, as libraries also ask whether PyG exists."""

    def find_spec(self, name: str, *args: Any) -> ModuleSpec | None:
        if (step := _step_after(name)) is None:
            return None
        others = (
            finder
            for finder in sys.meta_path
            if hasattr(finder, "find_spec") and not isinstance(finder, _AfterImport)
        )
        spec: Any = next(filter(None, (finder.find_spec(name, *args) for finder in others)), None)
        # The program may also start interpreters of other environments.
        is_installed = name == "fastsparse" or importlib.util.find_spec("fastsparse") is not None
        if spec is None or spec.loader is None or not is_installed:
            return spec
        execute = spec.loader.exec_module

        def execute_and_accelerate(module: ModuleType) -> None:
            execute(module)
            getattr(importlib.import_module(step[0]), step[1])()

        spec.loader.exec_module = execute_and_accelerate
        return spec


def _run_the_hidden_sitecustomize() -> None:
    """Python imports only the first on its path."""
    others = [folder for folder in sys.path if Path(folder) != Path(__file__).parent]
    spec = PathFinder.find_spec("sitecustomize", others)
    if spec is not None and spec.loader is not None:
        sys.modules["sitecustomize"] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, _AfterImport())
    _run_the_hidden_sitecustomize()
