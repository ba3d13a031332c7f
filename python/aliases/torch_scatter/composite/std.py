from fastsparse._replaces.decompositions import scatter_std

__all__ = ["scatter_std"]
