from fastsparse import scatter_std

__all__ = ["scatter_std"]
