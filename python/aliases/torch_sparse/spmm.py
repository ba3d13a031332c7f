from fastsparse import spmm

__all__ = ["spmm"]
