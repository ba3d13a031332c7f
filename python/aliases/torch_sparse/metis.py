from fastsparse import partition

__all__ = ["partition"]
