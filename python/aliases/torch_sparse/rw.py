from fastsparse import random_walk

__all__ = ["random_walk"]
