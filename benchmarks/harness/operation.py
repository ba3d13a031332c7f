"""What a benchmarked operation consists of, and how its results are checked."""

import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .graphs import Setting, features

Call = Callable[[], Any]
# Given a subject and a width, builds what may be built ahead of time and returns the call to time.
Contender = Callable[[Any, int], Call]

OURS = "fastsparse"
# The packages that we replace. They run in an interpreter of their own.
REMOTE = ("torch_sparse", "torch_scatter", "torch_cluster", "torch_spline_conv", "pyg_lib")


class NotApplicableError(Exception):
    """A contender does not take this device or subject. If it is ours, the case is left out."""


@dataclass(frozen=True)
class Summarized:
    """A call whose result is random, with its own way to a summary on which all must agree."""

    call: Call
    summary: Callable[[], Tensor]

    def __call__(self) -> Any:
        return self.call()


@dataclass(frozen=True)
class Operation:
    name: str
    widths: tuple[int, ...]
    # "family: form" names one of several forms, of which only the fastest is reported.
    contenders: Mapping[str, Contender]
    # In float64. Without one, ours is compared with each peer.
    reference: Callable[[Any, int], Tensor] | None
    # The bytes that must move and the floating-point operations, for the limit.
    work: Callable[[Any, int], tuple[int, int]] | None = None
    # Brings a subject and a result to the form of the reference, outside the timing.
    extract: Callable[[Any, Any], Tensor] = lambda _, result: result
    tolerance: float = 1e-4
    # Its own subjects, by name. Without any, they are the graphs.
    subjects: Mapping[str, Callable[[Setting], Any]] | None = None
    devices: tuple[str, ...] = ("cpu", "cuda")
    measures_memory: bool = False


def family_of(contender: str) -> str:
    return contender.partition(":")[0]


def reason_of(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0][:200]


def library(name: str) -> Any:
    return importlib.import_module(name)


def require(condition: object) -> None:
    if not condition:
        raise NotApplicableError


def fingerprint(result: Tensor) -> NDArray[np.float64]:
    """One number per row that depends on all its elements, and is small enough to send."""
    result = torch.atleast_1d(result.detach())
    rows = result.flatten(1) if result.dim() > 1 else result[:, None]
    weights = features(rows.size(1), seed=9).to(rows.device, torch.float64) + 1
    return torch.cat([part.double() @ weights for part in rows.split(1 << 18)]).cpu().numpy()


def agrees(actual: NDArray[np.float64], expected: NDArray[np.float64], tolerance: float) -> bool:
    scale = np.abs(expected) + np.abs(expected).mean()
    return actual.shape == expected.shape and bool(
        np.all(np.abs(actual - expected) <= tolerance * scale)
    )
