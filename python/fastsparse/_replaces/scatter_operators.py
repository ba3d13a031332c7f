"""`torch.ops.torch_scatter`."""

from collections.abc import Callable
from typing import Any

from .._scatter import scatter, segment

_SCATTER = "Tensor src, Tensor index, int dim, Tensor? out, SymInt? dim_size"
_COO = "Tensor src, Tensor index, Tensor? out, SymInt? dim_size"
_CSR = "Tensor src, Tensor indptr, Tensor? out"

KERNELS: dict[str, Callable[..., Any]] = {
    f"scatter_sum({_SCATTER}) -> Tensor": scatter.scatter_sum,
    f"scatter_mul({_SCATTER}) -> Tensor": scatter.scatter_mul,
    f"scatter_mean({_SCATTER}) -> Tensor": scatter.scatter_mean,
    f"scatter_min({_SCATTER}) -> (Tensor, Tensor)": scatter.scatter_min,
    f"scatter_max({_SCATTER}) -> (Tensor, Tensor)": scatter.scatter_max,
    f"segment_sum_coo({_COO}) -> Tensor": segment.segment_sum_coo,
    f"segment_mean_coo({_COO}) -> Tensor": segment.segment_mean_coo,
    f"segment_min_coo({_COO}) -> (Tensor, Tensor)": segment.segment_min_coo,
    f"segment_max_coo({_COO}) -> (Tensor, Tensor)": segment.segment_max_coo,
    f"segment_sum_csr({_CSR}) -> Tensor": segment.segment_sum_csr,
    f"segment_mean_csr({_CSR}) -> Tensor": segment.segment_mean_csr,
    f"segment_min_csr({_CSR}) -> (Tensor, Tensor)": segment.segment_min_csr,
    f"segment_max_csr({_CSR}) -> (Tensor, Tensor)": segment.segment_max_csr,
    "gather_coo(Tensor src, Tensor index, Tensor? out) -> Tensor": segment.gather_coo,
    f"gather_csr({_CSR}) -> Tensor": segment.gather_csr,
}
