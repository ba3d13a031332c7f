"""Fast, safe sparse graph kernels for PyTorch.

Indices are int32 or int64. Values may have any real dtype, and float16 and bfloat16 accumulate in
float32. Whatever returns floating values is differentiable to any order, in reverse and forward
mode. Results repeat to the bit, for any number of threads.

Shapes stand in parentheses. A matrix has M rows, N columns and nnz stored entries. E counts edges,
F features and H heads, and `...` stands for any number of axes.

Errors
------

- `IndexRangeError`: an index or pointer is out of range. On a GPU, a later call raises it.
- `IndexError`: a `dim`, range or mask does not fit its axis.
- `ValueError`, `TypeError`: shapes, devices, types, dtypes or options do not fit.
- `torch.OutOfMemoryError`: an allocation failed, or a result would not fit in the memory of the
  machine or its container.

Compilers and transforms
------------------------

- `torch.compile` works with `fullgraph=True`. Write `adj.matmul(x)`, `adj.rmatmul(x)`, `adj.mul(x)`
  and `adj.add(x)`, because an operator such as `@` between a matrix and a tensor breaks the graph.
  Give `sparse_sizes` and `dim_size`. With `dynamic=True`, one graph serves mini-batches of every
  size.
- `torch.export` takes a matrix as an argument. Import `fastsparse` before loading the program.
- `torch.func` has `grad`, `vmap`, `jvp` and their compositions. To differentiate or batch the
  values of a matrix, pass them in and call `adj.set_value(value, "coo")` inside the function.
- Under autocast, a result has the dtype of the dense operand, and gradients have those of their
  inputs.
- TorchScript exists up to PyTorch 2.15. It cannot call class methods, Python's operators,
  subscripts, `to`, `cuda`, `prepare_`, `partition`, or the methods for pinning, sharing and SciPy.
  For a sparse operand, use `fastsparse.matmul` or `spspmm` there.

Devices
-------

The CPU and CUDA have kernels of their own. The CUDA kernels have never run on hardware.

On MPS, XLA, XPU and other devices, the first call warns once. Dense products, gathers, and sums,
means, minima and maxima then run on the device as plain PyTorch, where a product needs a temporary
of entries x features. Everything else runs on a CPU copy. This is tested on torch's lazy device,
not on such hardware.
"""

from ._api.aggregate import aggregate
from ._api.attention import dot_attention, gat_attention, gatv2_attention, sddmm
from ._api.coo import (
    coalesce,
    eye,
    from_scipy,
    from_torch_sparse,
    spadd,
    spmm,
    spspmm,
    to_scipy,
    to_torch_sparse,
    transpose,
)
from ._api.edge_lists import graclus_cluster, neighbor_sampler, random_walk
from ._api.functions import (
    __narrow_diag__,
    add,
    add_,
    add_nnz,
    add_nnz_,
    cat,
    fill_diag,
    gcn_norm,
    get_diag,
    index_select,
    index_select_nnz,
    masked_select,
    masked_select_nnz,
    matmul,
    max,
    mean,
    min,
    mul,
    mul_,
    mul_nnz,
    mul_nnz_,
    narrow,
    partition,
    permute,
    remove_diag,
    reverse_cuthill_mckee,
    saint_subgraph,
    sample,
    sample_adj,
    select,
    set_diag,
    sum,
    t,
)
from ._api.point_matrices import knn_adj, periodic_radius_adj, radius_adj
from ._api.sorted_edges import SortedEdges
from ._fuse.report import pyg_report
from ._interop import fallback as _fallback
from ._interop import migrations as _migrations
from ._interop import pyg_import as _pyg_import
from ._interop import pytree as _pytree
from ._interop import saved_files as _saved_files
from ._points.clouds import fps, grid_cluster
from ._points.neighbors import knn, knn_graph, nearest, radius, radius_graph
from ._points.periodic import periodic_radius_graph
from ._points.splines import spline_basis, spline_conv, spline_weighting
from ._pyg import accelerate_pyg
from ._runtime.errors import IndexRangeError
from ._runtime.faults import check_errors
from ._runtime.loader import build_info
from ._runtime.version import VERSION as __version__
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
from .module import SparseModule
from .storage import SparseStorage
from .tensor import SparseTensor

_fallback.register()
_migrations.register()
_pyg_import.register()
_pytree.register()
_saved_files.allow_loading()

__all__ = [
    "IndexRangeError",
    "SortedEdges",
    "SortedIndex",
    "SparseModule",
    "SparseStorage",
    "SparseTensor",
    "__narrow_diag__",
    "__version__",
    "accelerate_pyg",
    "add",
    "add_",
    "add_nnz",
    "add_nnz_",
    "aggregate",
    "build_info",
    "cat",
    "check_errors",
    "coalesce",
    "dot_attention",
    "eye",
    "fill_diag",
    "fps",
    "from_scipy",
    "from_torch_sparse",
    "gat_attention",
    "gather_coo",
    "gather_csr",
    "gatv2_attention",
    "gcn_norm",
    "get_diag",
    "graclus_cluster",
    "grid_cluster",
    "index_select",
    "index_select_nnz",
    "knn",
    "knn_adj",
    "knn_graph",
    "masked_select",
    "masked_select_nnz",
    "matmul",
    "max",
    "mean",
    "min",
    "mul",
    "mul_",
    "mul_nnz",
    "mul_nnz_",
    "narrow",
    "nearest",
    "neighbor_sampler",
    "partition",
    "periodic_radius_adj",
    "periodic_radius_graph",
    "permute",
    "pyg_report",
    "radius",
    "radius_adj",
    "radius_graph",
    "random_walk",
    "remove_diag",
    "reverse_cuthill_mckee",
    "saint_subgraph",
    "sample",
    "sample_adj",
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
    "sddmm",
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
    "select",
    "set_diag",
    "spadd",
    "spline_basis",
    "spline_conv",
    "spline_weighting",
    "spmm",
    "spspmm",
    "sum",
    "t",
    "to_scipy",
    "to_torch_sparse",
    "transpose",
]
