"""What the surrounding torch mode allows. These are constants to TorchScript and to Dynamo."""

import torch
from torch import Tensor

from ._ops.transpose import is_capturing
from ._torch_private import in_func_transform


def can_read(tensor: Tensor) -> bool:
    """Whether Python may branch on what the tensor holds."""
    if not torch.jit.is_scripting():
        return not (torch.compiler.is_compiling() or tensor.is_meta or is_capturing(tensor))
    return True


def can_keep(tensor: Tensor) -> bool:
    """Whether what is computed from the tensor now will be an ordinary tensor later."""
    if not torch.jit.is_scripting():
        return can_read(tensor) and not (in_func_transform() or torch.is_inference_mode_enabled())
    return True
