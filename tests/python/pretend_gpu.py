"""Stand-ins for torch's CUDA calls, under which CPU tensors take the branches of CUDA ones."""

import collections
import contextlib
import functools
import importlib
import re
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
    # These list torch's own attributes, once.
    torch.overrides.get_overridable_functions()
    importlib.import_module("fastsparse._fuse.rules")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Tensor, "is_cuda", True)
        patch.setattr(Tensor, "is_cpu", False)
        patch.setattr(Tensor, "record_stream", lambda self, stream: stream.protected.append(self))
        patch.setattr(torch.cuda, "device", contextlib.nullcontext)
        patch.setattr(torch.cuda, "current_stream", lambda device: gpu.stream)
        patch.setattr(torch.cuda, "is_current_stream_capturing", lambda: gpu.is_capturing)
        patch.setattr("fastsparse._fuse.checks.cuda_problem", lambda: None)
        if "torch_geometric" in sys.modules:
            patch.setattr("fastsparse._pyg.guards.cuda_problem", lambda: None)
            patch.setattr("fastsparse._pyg.edge_lists.cuda_problem", lambda: None)
        yield gpu


# On a GPU these read a result on the host, or copy from its pageable memory.
_WAITING = re.compile(
    "tolist|aten::(item|_local_scalar_dense|is_nonzero|equal|nonzero|masked_select|bincount"
    "|_?unique.*|lift_fresh)"
)
_MASKING = "aten::index", "aten::index_put_", "aten::index_put", "aten::_index_put_impl_"


def _is_wait(event):
    """Not within another of torch's operators, whose CPU kernel would tell nothing of a GPU's."""
    parent, callers = event, []
    while (parent := parent.cpu_parent) is not None:
        callers += [parent.name] if parent.name.startswith("aten::") else []
    is_of_mask = event.name == "aten::nonzero" and set(callers) <= set(_MASKING)
    return is_of_mask or (_WAITING.fullmatch(event.name) and not callers)


@contextlib.contextmanager
def counting_waits():
    """Yields a counter that holds, after the block, the "waits" of torch's own operators if all
    tensors were on a GPU, and the calls of each of our operators."""
    counts, tolist = collections.Counter(), Tensor.tolist

    def recorded_tolist(tensor):
        with torch.profiler.record_function("tolist"):
            return tolist(tensor)

    activities = [torch.profiler.ProfilerActivity.CPU]
    with (
        pytest.MonkeyPatch.context() as patch,
        torch.profiler.profile(activities=activities) as run,
    ):
        patch.setattr(Tensor, "tolist", recorded_tolist)
        yield counts
    for event in run.events():
        namespace, _, name = event.name.partition("::")
        counts.update(["waits"] if _is_wait(event) else [name] if namespace == "fastsparse" else [])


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
