from fastsparse import scatter_max, scatter_min, scatter_mul
from fastsparse._replaces.decompositions import scatter, scatter_add, scatter_mean, scatter_sum
from fastsparse._scatter.broadcasting import broadcast

__all__ = [
    "broadcast",
    "scatter",
    "scatter_add",
    "scatter_max",
    "scatter_mean",
    "scatter_min",
    "scatter_mul",
    "scatter_sum",
]
