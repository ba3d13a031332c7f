from fastsparse import spline_conv

__all__ = ["spline_conv"]
