from fastsparse import spline_weighting

__all__ = ["spline_weighting"]
