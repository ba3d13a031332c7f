from fastsparse import add, add_, add_nnz, add_nnz_

__all__ = ["add", "add_", "add_nnz", "add_nnz_"]
