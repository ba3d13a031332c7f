from fastsparse import spline_basis

__all__ = ["spline_basis"]
