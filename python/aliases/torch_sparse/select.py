from fastsparse import select

__all__ = ["select"]
