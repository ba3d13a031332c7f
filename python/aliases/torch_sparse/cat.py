from fastsparse import cat

__all__ = ["cat"]
