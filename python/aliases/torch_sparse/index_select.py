from fastsparse import index_select, index_select_nnz

__all__ = ["index_select", "index_select_nnz"]
