from fastsparse import max, mean, min, sum
from fastsparse._replaces.functions import reduction

__all__ = ["max", "mean", "min", "reduction", "sum"]
