from fastsparse._replaces.testing import devices, dtypes, grad_dtypes, reductions, tensor

__all__ = ["devices", "dtypes", "grad_dtypes", "reductions", "tensor"]
