from fastsparse import t, transpose

__all__ = ["t", "transpose"]
