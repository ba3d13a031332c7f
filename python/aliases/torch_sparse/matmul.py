from fastsparse import matmul
from fastsparse._replaces.functions import (
    spmm,
    spmm_add,
    spmm_max,
    spmm_mean,
    spmm_min,
    spmm_sum,
    spspmm,
    spspmm_add,
    spspmm_sum,
)

__all__ = [
    "matmul",
    "spmm",
    "spmm_add",
    "spmm_max",
    "spmm_mean",
    "spmm_min",
    "spmm_sum",
    "spspmm",
    "spspmm_add",
    "spspmm_sum",
]
