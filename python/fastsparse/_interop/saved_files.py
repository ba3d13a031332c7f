"""Lets `torch.load(weights_only=True)` open our files, and those that torch_sparse wrote."""

from importlib.machinery import PathFinder
from pathlib import Path

import torch

from ..storage import SparseStorage
from ..tensor import SparseTensor


def _is_original_installed() -> bool:
    spec = PathFinder.find_spec("torch_sparse")
    if spec is None or spec.origin is None:
        return False
    return not (Path(spec.origin).parents[1] / "_fastsparse_aliases.py").exists()


def allow_loading() -> None:
    torch.serialization.add_safe_globals([SparseTensor, SparseStorage])
    # A program that still uses the original must get the original's class from its files.
    if not _is_original_installed():
        torch.serialization.add_safe_globals(
            [
                (SparseTensor, "torch_sparse.tensor.SparseTensor"),
                (SparseStorage, "torch_sparse.storage.SparseStorage"),
            ]
        )
