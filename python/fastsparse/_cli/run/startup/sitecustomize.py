"""Calls `accelerate_pyg` as soon as the process has imported PyG, and imports nothing before.

Programs set variables such as CUDA_VISIBLE_DEVICES ahead of their own `import torch`.
"""

import importlib.util
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any


class _AfterPyg:
    """Leaves the finding to the others. It stays, as libraries also ask whether PyG exists."""

    def find_spec(self, name: str, *args: Any) -> ModuleSpec | None:
        if name != "torch_geometric":
            return None
        others = (finder for finder in sys.meta_path if not isinstance(finder, _AfterPyg))
        spec: Any = next(filter(None, (finder.find_spec(name, *args) for finder in others)), None)
        # The program may also start interpreters of other environments.
        if spec is None or spec.loader is None or importlib.util.find_spec("fastsparse") is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_accelerate(module: ModuleType) -> None:
            execute(module)
            importlib.import_module("fastsparse").accelerate_pyg()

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
    sys.meta_path.insert(0, _AfterPyg())
    _run_the_hidden_sitecustomize()
