from fastsparse._replaces.decompositions import spmm

__all__ = ["spmm"]
