from fastsparse import __narrow_diag__, narrow

__all__ = ["__narrow_diag__", "narrow"]
