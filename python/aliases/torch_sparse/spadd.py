from fastsparse import spadd

__all__ = ["spadd"]
