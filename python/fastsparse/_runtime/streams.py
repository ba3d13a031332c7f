"""Orders the use of cached CUDA tensors after the work that has filled them."""

from collections.abc import Iterable

import torch
from torch import Tensor


class Handover:
    """Made on the stream that has just computed `tensors`, which share a GPU."""

    def __init__(self, tensors: Iterable[Tensor]) -> None:
        self._tensors = list(tensors)
        stream = torch.cuda.current_stream(self._tensors[0].device)
        self._filled, self._streams = stream.record_event(), {stream}

    def await_on_current_stream(self) -> None:
        stream = torch.cuda.current_stream(self._tensors[0].device)
        if stream not in self._streams:
            stream.wait_event(self._filled)
            for tensor in self._tensors:
                tensor.record_stream(stream)
            self._streams.add(stream)

    def await_on_host(self) -> None:
        """A captured stream cannot wait for an event from outside the capture."""
        self._filled.synchronize()
