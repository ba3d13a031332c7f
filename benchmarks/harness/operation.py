"""What a benchmarked operation consists of, and how its results are checked."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .graphs import Graph, features

Call = Callable[[], Any]
# Builds what may be built ahead of time, and returns the call to time.
Contender = Callable[[Graph, int], Call]

OURS = "fastsparse"
REMOTE = ("torch_sparse", "torch_scatter")


@dataclass(frozen=True)
class Operation:
    name: str
    widths: tuple[int, ...]
    # "family: form" names one of several forms, of which only the fastest is reported.
    contenders: dict[str, Contender]
    reference: Callable[[Graph, int], Tensor]
    # The bytes that must move and the floating-point operations, for the limit.
    work: Callable[[Graph, int], tuple[int, int]]
    # Brings a contender's result to the form of the reference, outside the timing.
    extract: Callable[[Any], Tensor] = lambda result: result
    tolerance: float = 1e-4


def library(name: str) -> Any:
    return importlib.import_module(name)


def fingerprint(result: Tensor) -> NDArray[np.float64]:
    """One number per row that depends on all its elements, and is small enough to send."""
    rows = result.detach().reshape(len(result), -1)
    weights = features(rows.size(1), seed=9).double() + 1
    return torch.cat([part.double() @ weights for part in rows.split(1 << 16)]).numpy()


def agrees(actual: NDArray[np.float64], expected: NDArray[np.float64], tolerance: float) -> bool:
    scale = np.abs(expected) + np.abs(expected).mean()
    return actual.shape == expected.shape and bool(
        np.all(np.abs(actual - expected) <= tolerance * scale)
    )
