from fastsparse._dropin.portable import spmm

__all__ = ["spmm"]
