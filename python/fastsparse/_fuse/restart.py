"""Starts a layer's call again, if C++ has been given a deferred tensor past the dispatcher."""

import re
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from .._runtime.torch_private import version_of

_NO_ADDRESS = re.compile("Cannot access data pointer|its data is not allocated yet")


def asks_for_an_address(error: RuntimeError) -> bool:
    return _NO_ADDRESS.search(str(error)) is not None


class Start:
    """What a call may change before it has to start again. Only a first call pays for all of it."""

    def __init__(self, layer: Module | None, arguments: tuple[Any, ...]) -> None:
        self._versions = [(each, version_of(each)) for each in arguments if type(each) is Tensor]
        self._random = None if layer is None else torch.get_rng_state()
        norms = [] if layer is None else [m for m in layer.modules() if hasattr(m, "running_mean")]
        buffers = (each for norm in norms for each in norm.buffers(False) if type(each) is Tensor)
        self._statistics = [(each, each.clone()) for each in buffers]

    def return_to(self) -> bool:
        """False if an argument has been edited, which cannot be undone."""
        if any(version_of(tensor) != version for tensor, version in self._versions):
            return False
        if self._random is not None:
            torch.set_rng_state(self._random)
        for buffer, values in self._statistics:
            buffer.copy_(values)
        return True
