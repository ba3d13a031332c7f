import sys as _sys
from typing import Any as _Any

from fastsparse import (
    gather_coo,
    gather_csr,
    grid_cluster,
    scatter,
    scatter_max,
    scatter_mean,
    scatter_min,
    scatter_mul,
    scatter_softmax,
    scatter_sum,
    segment_max_coo,
    segment_mean_csr,
    segment_min_coo,
    segment_sum_coo,
    spline_basis,
    spline_weighting,
)
from fastsparse._replaces import pyg_tensor_functions as _functions
from fastsparse._replaces.cluster_operators import nearest
from fastsparse._replaces.pyg_functions import knn, radius
from fastsparse._replaces.pyg_operators import edge_sample, fps, graclus_cluster
from fastsparse._replaces.pyg_reductions import (
    scatter_log_softmax,
    scatter_logsumexp,
    scatter_std,
    segment_coo,
    segment_csr,
    segment_max_csr,
    segment_mean_coo,
    segment_min_csr,
    segment_sum_csr,
)
from fastsparse._replaces.pyg_tensor_functions import (
    sampled_add,
    sampled_div,
    sampled_mul,
    sampled_sub,
)

scatter_add, segment_add_coo, segment_add_csr = scatter_sum, segment_sum_coo, segment_sum_csr

# PyG looks for these once, and takes other paths if it finds them: RGCNConv then averages over all
# relations at once, and HeteroDictLinear may give one type's result to another.
_HIDDEN_FROM_PYG = ("grouped_matmul", "index_sort", "segment_matmul", "softmax_csr")

__all__ = [
    *_HIDDEN_FROM_PYG,
    "edge_sample",
    "fps",
    "gather_coo",
    "gather_csr",
    "graclus_cluster",
    "grid_cluster",
    "knn",
    "nearest",
    "radius",
    "sampled_add",
    "sampled_div",
    "sampled_mul",
    "sampled_sub",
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
    "spline_basis",
    "spline_weighting",
]


def __getattr__(name: str) -> _Any:
    if name in _HIDDEN_FROM_PYG:
        if _sys._getframe(1).f_globals.get("__name__") != "torch_geometric.typing":
            return getattr(_functions, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*globals(), *_HIDDEN_FROM_PYG]
