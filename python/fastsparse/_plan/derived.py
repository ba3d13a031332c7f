"""The one cache of a plan. Its indices never change, so nothing in it can go stale."""

from collections.abc import Callable, Hashable, Mapping
from types import MappingProxyType
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from .._runtime.modes import can_keep, is_capturing, is_eager
from .._runtime.streams import Handover

_Value = TypeVar("_Value")

# PyG may use one graph with countless sizes.
_CAPACITY = 24


class Derived:
    """The base of a plan. TorchScript does not look into a base class, and so keeps nothing."""

    # The table is replaced and never edited. So threads need no lock, which a fork could find held.
    _derived: Mapping[Hashable, tuple[Any, Handover | None]] = MappingProxyType({})
    # A CUDA graph keeps the addresses that it has read, so it reads only what the user has filled.
    _filled: Mapping[Hashable, Any] = MappingProxyType({})
    # Whether a CUDA graph writes its indices at each replay. Such a plan keeps nothing.
    is_captured = False

    def _like(self) -> Tensor:
        """One of the plan's tensors."""
        raise NotImplementedError

    def derived(self, key: Hashable, compute: Callable[[], _Value]) -> _Value:
        """What `compute` returns, which is kept if the torch mode allows.

        It must depend on nothing but `key` and the plan, and must not hold the plan.
        """
        if is_dynamo_compiling():  # which would be specialised on the state of the cache
            return compute()
        value, handover = self._derived.get(key, (None, None))
        if value is not None and handover is None:
            return value
        like = self._like()
        if is_capturing(like):
            return self._filled[key] if key in self._filled else compute()
        if handover is not None and is_eager():
            handover.await_on_current_stream()
            return value
        if self.is_captured or not can_keep(like):
            return compute()
        with torch.inference_mode(False):  # training may use it later
            value = compute()
        entry = value, Handover(value) if like.is_cuda else None
        self._derived = dict([*list(self._derived.items())[1 - _CAPACITY :], (key, entry)])
        return value

    def has_derived(self, key: Hashable) -> bool:
        return not is_dynamo_compiling() and key in self._derived

    def forget(self, key: Hashable) -> None:
        self._derived = {other: entry for other, entry in self._derived.items() if other != key}

    def is_filled(self) -> bool:
        return len(self._filled) > 0

    def share_with_cuda_graphs(self) -> None:
        """Lets them read all that has been derived so far."""
        for _, handover in self._derived.values():
            if handover is not None:
                handover.await_on_host()
        self._filled = {**{key: value for key, (value, _) in self._derived.items()}, **self._filled}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_derived": {}, "_filled": {}}
