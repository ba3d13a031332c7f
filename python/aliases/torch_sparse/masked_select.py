from fastsparse import masked_select, masked_select_nnz

__all__ = ["masked_select", "masked_select_nnz"]
