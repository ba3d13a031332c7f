from fastsparse import nearest

__all__ = ["nearest"]
