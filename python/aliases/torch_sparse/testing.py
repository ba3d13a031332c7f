from fastsparse._dropin.testing import devices, dtypes, grad_dtypes, reductions, tensor

__all__ = ["devices", "dtypes", "grad_dtypes", "reductions", "tensor"]
