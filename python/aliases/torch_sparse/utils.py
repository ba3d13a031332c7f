from fastsparse._replaces.functions import index_sort, is_scalar

__all__ = ["index_sort", "is_scalar"]
