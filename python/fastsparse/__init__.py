"""Fast, safe sparse graph kernels for PyTorch."""

from ._errors import IndexRangeError
from ._faults import check_errors
from ._functions import (
    fill_diag,
    gcn_norm,
    get_diag,
    matmul,
    max,
    mean,
    min,
    mul,
    remove_diag,
    set_diag,
    sum,
    t,
)
from ._native import VERSION as __version__
from ._native import build_info
from ._scatter.composite import scatter_log_softmax, scatter_logsumexp, scatter_softmax, scatter_std
from ._scatter.scatter import (
    scatter,
    scatter_add,
    scatter_max,
    scatter_mean,
    scatter_min,
    scatter_mul,
    scatter_sum,
)
from ._scatter.segment import (
    gather_coo,
    gather_csr,
    segment_add_coo,
    segment_add_csr,
    segment_coo,
    segment_csr,
    segment_max_coo,
    segment_max_csr,
    segment_mean_coo,
    segment_mean_csr,
    segment_min_coo,
    segment_min_csr,
    segment_sum_coo,
    segment_sum_csr,
)
from ._scatter.sorted_index import SortedIndex
from .storage import SparseStorage
from .tensor import SparseTensor

__all__ = [
    "IndexRangeError",
    "SortedIndex",
    "SparseStorage",
    "SparseTensor",
    "__version__",
    "build_info",
    "check_errors",
    "fill_diag",
    "gather_coo",
    "gather_csr",
    "gcn_norm",
    "get_diag",
    "matmul",
    "max",
    "mean",
    "min",
    "mul",
    "remove_diag",
    "scatter",
    "scatter_add",
    "scatter_log_softmax",
    "scatter_logsumexp",
    "scatter_max",
    "scatter_mean",
    "scatter_min",
    "scatter_mul",
    "scatter_softmax",
    "scatter_std",
    "scatter_sum",
    "segment_add_coo",
    "segment_add_csr",
    "segment_coo",
    "segment_csr",
    "segment_max_coo",
    "segment_max_csr",
    "segment_mean_coo",
    "segment_mean_csr",
    "segment_min_coo",
    "segment_min_csr",
    "segment_sum_coo",
    "segment_sum_csr",
    "set_diag",
    "sum",
    "t",
]
