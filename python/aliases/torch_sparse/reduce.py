from fastsparse import max, mean, min, sum
from fastsparse._compat.functions import reduction

__all__ = ["max", "mean", "min", "reduction", "sum"]
