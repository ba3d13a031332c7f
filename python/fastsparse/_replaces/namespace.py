"""Operator names of the original packages, served by Python functions."""

from collections.abc import Callable, Mapping
from typing import Any

import torch

from .._ops.registration.library import composite_operator
from .._runtime.loader import build_info, cuda_problem

# torch drops a registration when its Library is collected.
_libraries: list[torch.library.Library] = []


def _cuda_version() -> int:
    """As CUDA_VERSION writes it, or -1 without CUDA kernels."""
    version = None if cuda_problem() else build_info()["cuda"]
    if version is None:
        return -1
    major, minor = version.split(".")[:2]
    return int(major) * 1000 + int(minor) * 10


def define(namespace: str, kernels: Mapping[str, Callable[..., Any]]) -> None:
    """Defines an operator for each schema. Its kernel is seen through by autograd and compilers.

    Only an alias package may call this: loading the original afterwards would abort the process.
    """
    library = torch.library.Library(namespace, "FRAGMENT")
    _libraries.append(library)
    for schema, kernel in {**kernels, "cuda_version() -> int": _cuda_version}.items():
        composite_operator(schema, kernel, library)
