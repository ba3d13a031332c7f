from fastsparse import mul, mul_, mul_nnz, mul_nnz_

__all__ = ["mul", "mul_", "mul_nnz", "mul_nnz_"]
