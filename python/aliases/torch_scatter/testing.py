from fastsparse._replaces.testing import devices, dtypes, reductions, tensor
from fastsparse._replaces.testing import exact_grad_dtypes as grad_dtypes

__all__ = ["devices", "dtypes", "grad_dtypes", "reductions", "tensor"]
