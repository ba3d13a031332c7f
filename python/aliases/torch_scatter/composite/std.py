from fastsparse._dropin.portable import scatter_std

__all__ = ["scatter_std"]
