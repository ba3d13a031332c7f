import torch

from fastsparse._replaces.testing import devices, dtypes, tensor

grad_dtypes = [torch.float16, torch.float32, torch.float64]

__all__ = ["devices", "dtypes", "grad_dtypes", "tensor"]
