"""Kernels for devices that the native libraries do not serve.

Products and the common reductions stay on the device, as plain PyTorch operations. Every other
operator, which mostly means work on indices, runs natively on a CPU copy of its arguments.
"""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._ops.library import LIBRARY
from .._ops.transpose import has_storage
from .._torch_private import call_without_views, native_operators
from .plain import KERNELS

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


def _device_of(name: str, args: tuple[Any, ...]) -> torch.device:
    devices = {arg.device for arg in args if isinstance(arg, Tensor)}
    if len(devices) != 1:
        raise ValueError(
            f"fastsparse::{name}: the operands must share a device, but they are on "
            + " and ".join(sorted(map(str, devices)))
        )
    return devices.pop()


def _kernel(name: str) -> Callable[..., Any]:
    def kernel(*args: Any) -> Any:
        device = _device_of(name, args)
        _warn_once(device.type)
        if name in KERNELS and not has_storage(args[0]):
            return call_without_views(KERNELS[name], *args)
        if name in KERNELS:
            return KERNELS[name](*args)
        return _moved(getattr(torch.ops.fastsparse, name)(*_moved(args, "cpu")), device)

    return kernel


def register() -> None:
    for name in native_operators():
        kernel = _kernel(name)
        for key in _DISPATCH_KEYS:
            LIBRARY.impl(name, kernel, key)
