from fastsparse import spspmm

__all__ = ["spspmm"]
