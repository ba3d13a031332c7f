"""What the surrounding torch mode allows. These are constants to TorchScript and to Dynamo."""

import contextlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling, is_exporting
from torch.fx.experimental.proxy_tensor import get_proxy_mode
from torch.jit import is_tracing

from .torch_private import compile_context, copy_on_write, is_dispatch_ordinary

_Result = TypeVar("_Result")


def is_eager() -> bool:
    """Whether nothing compiles, traces, transforms or intercepts the operators that are called."""
    return not torch.compiler.is_compiling() and is_dispatch_ordinary()


def is_recording() -> bool:
    """Whether the calls are being written down, by torch.jit.trace or a non-strict export."""
    if not torch.jit.is_scripting():
        return not is_dynamo_compiling() and (is_tracing() or is_exporting())
    return False


def is_in_compiler() -> bool:
    """Also while a backend traces Dynamo's graph, which `is_compiling` misses on torch 2.10."""
    return torch.compiler.is_compiling() or compile_context() is not None


def is_traced() -> bool:
    """Whether any compiler or tracer is turning the calls into a graph."""
    return is_in_compiler() or is_tracing() or get_proxy_mode() is not None


def eagerly(function: Callable[[], _Result], like: Tensor) -> _Result:
    """Calls it unseen by tracers, transforms and dispatch modes, on the current stream of `like`.

    Each of those belongs to a thread, and a new thread has none.
    """
    if is_eager():
        return function()
    stream = torch.cuda.stream(torch.cuda.current_stream(like.device)) if like.is_cuda else None

    def call() -> _Result:
        with stream or contextlib.nullcontext():
            return function()

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(call).result()


def is_capturing(tensor: Tensor) -> bool:
    """Whether a CUDA graph is recording the work on the tensor's device."""
    if not tensor.is_cuda:
        return False
    with torch.cuda.device(tensor.device):
        return torch.cuda.is_current_stream_capturing()


def has_storage(tensor: Tensor) -> bool:
    return tensor.is_cpu or tensor.device.type not in ("xla", "lazy")


def can_read(tensor: Tensor) -> bool:
    """Whether Python may branch on what the tensor holds."""
    if not torch.jit.is_scripting():
        is_symbolic = torch.compiler.is_compiling() or is_tracing()
        return not (is_symbolic or tensor.is_meta or is_capturing(tensor))
    return True


def can_keep(tensor: Tensor) -> bool:
    """Whether what is computed from the tensor now will hold real numbers later."""
    if not torch.jit.is_scripting():
        return is_eager() and can_read(tensor)
    return True


def lasting(tensor: Tensor) -> Tensor:
    """The tensor, or a copy that training can use too if inference mode has made it."""
    if not torch.jit.is_scripting():
        if is_eager() and tensor.is_inference():
            with torch.inference_mode(False):
                return tensor.clone()
    return tensor


def private_copy(index: Tensor) -> Tensor:
    """A contiguous copy, which training can use even if inference mode is on."""
    if not torch.jit.is_scripting():
        if not is_dynamo_compiling() and torch.is_inference_mode_enabled():
            with torch.inference_mode(False):
                return index.clone(memory_format=torch.contiguous_format)
    return index.clone(memory_format=torch.contiguous_format)


def public_copy(index: Tensor) -> Tensor:
    """A copy for a caller of a tensor that no one writes. It is free while it is only read."""
    if not torch.jit.is_scripting():
        if type(index) is Tensor and index.is_cpu and is_eager() and not index.is_inference():
            if not torch.is_inference_mode_enabled():
                return copy_on_write(index)
            with torch.inference_mode(False):
                return copy_on_write(index)
    return private_copy(index)
