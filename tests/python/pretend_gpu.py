"""Stand-ins for torch's CUDA calls, under which CPU tensors take the branches of CUDA ones."""

import contextlib
import functools
import sys

import pytest
import torch
from torch import Tensor


class Event:
    def __init__(self, stream):
        self.stream, self.gpu = stream, stream.gpu

    def query(self):
        assert not self.gpu.is_capturing, "a query ends a capture"
        return not self.gpu.is_busy

    def synchronize(self):
        assert not self.gpu.is_capturing, "a wait ends a capture"
        self.gpu.host_waits += 1


class Stream:
    def __init__(self, gpu):
        self.gpu = gpu
        self.awaited = []  # the streams of the events that it has waited for
        self.protected = []  # the tensors that the allocator knows it to use

    def record_event(self):
        assert not self.gpu.is_capturing, "only the graph could wait for this event"
        return Event(self)

    def wait_event(self, event):
        assert not self.gpu.is_capturing, "a capture cannot wait for an event outside it"
        self.awaited.append(event.stream)


class Gpu:
    def __init__(self):
        self.stream = Stream(self)
        self.is_capturing = False
        self.is_busy = False  # while it is, no event has happened
        self.host_waits = 0

    @contextlib.contextmanager
    def on(self, stream):
        previous, self.stream = self.stream, stream
        yield stream
        self.stream = previous

    @contextlib.contextmanager
    def capturing(self):
        with self.on(Stream(self)):
            self.is_capturing = True
            yield
            self.is_capturing = False


@contextlib.contextmanager
def pretend_gpu():
    gpu = Gpu()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Tensor, "is_cuda", True)
        patch.setattr(Tensor, "is_cpu", False)
        patch.setattr(Tensor, "record_stream", lambda self, stream: stream.protected.append(self))
        patch.setattr(torch.cuda, "device", contextlib.nullcontext)
        patch.setattr(torch.cuda, "current_stream", lambda device: gpu.stream)
        patch.setattr(torch.cuda, "is_current_stream_capturing", lambda: gpu.is_capturing)
        if "torch_geometric" in sys.modules:
            patch.setattr("fastsparse._pyg.guards.cuda_problem", lambda: None)
            patch.setattr("fastsparse._fuse.checks.cuda_problem", lambda: None)
        yield gpu


@pytest.fixture
def pretend():
    with pretend_gpu() as gpu:
        yield gpu


def _in_float32(method, tensor, *args, **kwargs):
    is_narrow = tensor.dtype in (torch.float16, torch.bfloat16)
    return method(tensor.float() if is_narrow else tensor, *args, **kwargs)


@contextlib.contextmanager
def pretend_autocast():
    """The CPU's, with the methods that only CUDA's widens."""
    with pytest.MonkeyPatch.context() as patch, torch.autocast("cpu", torch.bfloat16):
        for name in "exp", "log", "log1p", "pow", "reciprocal", "sum":
            widening = functools.partialmethod(
                functools.partial(_in_float32, getattr(Tensor, name))
            )
            patch.setattr(Tensor, name, widening)
        patch.setattr(torch, "is_autocast_enabled", lambda *_: True)
        yield
