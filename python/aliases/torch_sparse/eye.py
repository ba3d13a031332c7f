from fastsparse import eye

__all__ = ["eye"]
