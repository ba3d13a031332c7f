from fastsparse import fps

__all__ = ["fps"]
