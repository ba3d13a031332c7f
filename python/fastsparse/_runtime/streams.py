"""Orders the use of kept CUDA tensors after the work that has filled them."""

import weakref
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor


def _cuda_tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield from [value] if value.is_cuda else []
    else:
        for part in value if isinstance(value, tuple) else getattr(value, "__dict__", {}).values():
            yield from _cuda_tensors_in(part)


class Handover:
    """Made on the stream that has just computed `results`: tensors, or tuples or objects of them.

    Unless they are on a GPU, it does nothing.
    """

    def __init__(self, *results: Any) -> None:
        tensors = list({id(each): each for each in _cuda_tensors_in(results)}.values())
        self._tensors = [weakref.ref(tensor) for tensor in tensors]
        if tensors:
            self._device = tensors[0].device
            stream = torch.cuda.current_stream(self._device)
            self._filled, self._streams = stream.record_event(), {stream}

    def await_on_current_stream(self) -> None:
        if (
            self._tensors
            and (stream := torch.cuda.current_stream(self._device)) not in self._streams
        ):
            stream.wait_event(self._filled)
            for reference in self._tensors:
                if (tensor := reference()) is not None:
                    tensor.record_stream(stream)
            self._streams.add(stream)

    def await_on_host(self) -> None:
        """A captured stream cannot wait for an event from outside the capture."""
        if self._tensors:
            self._filled.synchronize()
