"""Kernels for devices that the native libraries do not serve.

Products and the common reductions stay on the device, as plain PyTorch operations. Every other
operator, which mostly means work on indices, runs natively on a CPU copy of its arguments.
"""

import functools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from ..._ops.decompositions import DECOMPOSITIONS
from ..._ops.registration.library import LIBRARY
from ..._runtime.loader import native_operators
from ..._runtime.modes import has_storage
from ..._runtime.torch_private import call_without_views
from .checks import CHECKS

_DISPATCH_KEYS = ("MPS", "XLA", "XPU", "HPU", "MTIA", "Lazy", "PrivateUse1")


@functools.cache
def _warn_once(device_type: str) -> None:
    warnings.warn(
        f"fastsparse has no kernels for '{device_type}' devices. Products and reductions fall back "
        "to plain PyTorch operations, which are slower and need more memory; the rest runs on the "
        "CPU.",
        stacklevel=2,
    )


def _moved(value: Any, device: torch.device | str) -> Any:
    if isinstance(value, (tuple, list)):
        return type(value)(_moved(item, device) for item in value)
    return value.to(device) if isinstance(value, Tensor) else value


def _devices(args: Sequence[Any]) -> Iterator[torch.device]:
    for arg in args:
        if isinstance(arg, (tuple, list)):
            yield from _devices(arg)
        elif isinstance(arg, Tensor):
            yield arg.device


def run_in_torch(name: str, *args: Any) -> Any:
    CHECKS[name](*args)
    return DECOMPOSITIONS[name](*args)


def _kernel(name: str) -> Callable[..., Any]:
    def kernel(*args: Any) -> Any:
        device = next(device for device in _devices(args) if device.type != "cpu")
        _warn_once(device.type)
        if name not in CHECKS:
            return _moved(getattr(torch.ops.fastsparse, name)(*_moved(args, "cpu")), device)
        if others := set(_devices(args)) - {device}:
            raise ValueError(
                f"fastsparse::{name}: the operands are on {device} and on {others.pop()}"
            )
        if has_storage(args[0]):
            return run_in_torch(name, *args)
        return call_without_views(run_in_torch, name, *args)

    return kernel


def register() -> None:
    for name in native_operators():
        kernel = _kernel(name)
        for key in _DISPATCH_KEYS:
            LIBRARY.impl(name, kernel, key)
