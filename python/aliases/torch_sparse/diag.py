from fastsparse import fill_diag, get_diag, remove_diag, set_diag

__all__ = ["fill_diag", "get_diag", "remove_diag", "set_diag"]
