import torch

from fastsparse._replaces.testing import devices, tensor

dtypes = [torch.float32, torch.float64, torch.bfloat16]

__all__ = ["devices", "dtypes", "tensor"]
