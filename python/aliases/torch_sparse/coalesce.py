from fastsparse import coalesce

__all__ = ["coalesce"]
