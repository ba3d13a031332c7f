"""What the surrounding torch mode allows. These are constants to TorchScript and to Dynamo."""

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling, is_exporting
from torch.jit import is_tracing

from .torch_private import is_dispatch_ordinary


def is_eager() -> bool:
    """Whether nothing compiles, traces, transforms or intercepts the operators that are called."""
    return not torch.compiler.is_compiling() and is_dispatch_ordinary()


def is_recording() -> bool:
    """Whether the calls are being written down, by torch.jit.trace or a non-strict export."""
    if not torch.jit.is_scripting():
        return not is_dynamo_compiling() and (is_tracing() or is_exporting())
    return False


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
        is_traced = torch.compiler.is_compiling() or is_tracing()
        return not (is_traced or tensor.is_meta or is_capturing(tensor))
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
