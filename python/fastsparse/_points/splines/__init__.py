"""The convolution of SplineCNN, whose filters are B-splines over the coordinates of an edge.

Shapes use N nodes, E edges, D coordinates, K matrices of I x O, and S matrices for each edge.
"""

from .basis import spline_basis
from .conv import spline_conv
from .weighting import spline_weighting

__all__ = ["spline_basis", "spline_conv", "spline_weighting"]
