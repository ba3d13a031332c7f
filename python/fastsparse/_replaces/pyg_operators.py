"""`torch.ops.pyg`. A kernel repeats its schema's defaults, since torch does not pass them."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from .._ops.indices import ind2ptr
from .._ops.matching import matching
from .._ops.sampling import induced_subgraph
from .._points import clouds
from .._points.splines import spline_basis, spline_weighting
from .._runtime.arguments import as_vector
from .._scatter import scatter, segment
from . import cluster_operators as cluster
from . import pyg_reductions, pyg_samplers, samplers
from . import pyg_tensor_functions as functions


def knn(
    x: Tensor,
    y: Tensor,
    ptr_x: Tensor | None = None,
    ptr_y: Tensor | None = None,
    k: int = 1,
    cosine: bool = False,
    num_workers: int = 1,
) -> Tensor:
    return cluster.knn(x, y, ptr_x, ptr_y, k, cosine, num_workers)


def radius(
    x: Tensor,
    y: Tensor,
    ptr_x: Tensor | None = None,
    ptr_y: Tensor | None = None,
    r: float = 1.0,
    max_num_neighbors: int = 32,
    num_workers: int = 1,
    ignore_same_index: bool = False,
) -> Tensor:
    return cluster.radius(x, y, ptr_x, ptr_y, r, max_num_neighbors, num_workers, ignore_same_index)


def fps(src: Tensor, ptr: Tensor, ratio: float = 0.5, random_start: bool = True) -> Tensor:
    """Farthest point samples of each example of src (N, D), which ptr (B + 1,) delimits."""
    return clouds.fps(src, ratio=ratio, random_start=random_start, ptr=ptr)


def graclus_cluster(rowptr: Tensor, col: Tensor, weight: Tensor | None = None) -> Tensor:
    """A random maximal matching: the lesser node of each pair, as (N,)."""
    return matching(rowptr, col, weight)


def edge_sample(start: Tensor, rowptr: Tensor, count: int = 0, factor: float = 1.0) -> Tensor:
    """The positions of `count` edges of each of start (S,), or else of that share of them."""
    return cluster.neighbor_sampler(start, rowptr, count, factor)


def random_walk(
    rowptr: Tensor, col: Tensor, seed: Tensor, walk_length: int, p: float = 1.0, q: float = 1.0
) -> Tensor:
    """The nodes (S, walk_length + 1) that node2vec visits from seed (S,)."""
    rowptr, col, seed = as_vector(rowptr, "rowptr"), as_vector(col, "col"), as_vector(seed, "seed")
    return cluster.walk_rows(rowptr, col, seed, walk_length, p, q, False)[0]


def subgraph(
    rowptr: Tensor, col: Tensor, nodes: Tensor, return_edge_id: bool = True
) -> tuple[Tensor, Tensor, Tensor | None]:
    """The edges among nodes (S,): rowptr (S + 1,), col (E,) and their positions (E,)."""
    graph, nodes = (as_vector(rowptr, "rowptr"), as_vector(col, "col")), as_vector(nodes, "nodes")
    row, sub_col, edges = induced_subgraph(*graph, max(rowptr.numel() - 1, 0), nodes)
    sub_rowptr = ind2ptr(row, nodes.numel()).type_as(rowptr)
    return sub_rowptr, sub_col.type_as(col), edges.type_as(col) if return_edge_id else None


def metis(
    rowptr: Tensor,
    col: Tensor,
    num_partitions: int,
    node_weight: Tensor | None = None,
    edge_weight: Tensor | None = None,
    recursive: bool = False,
) -> Tensor:
    """The part of each node, as (N,)."""
    return samplers.partition2(rowptr, col, edge_weight, node_weight, num_partitions, recursive)


_SIDES = "Tensor x, Tensor y, Tensor? ptr_x=None, Tensor? ptr_y=None"
_GRAPH = "Tensor rowptr, Tensor col"
_SCATTER = "Tensor src, Tensor index, int dim=-1, Tensor? out=None, SymInt? dim_size=None"
_COO = "Tensor src, Tensor index, Tensor? out=None, SymInt? dim_size=None"
_CSR = "Tensor src, Tensor indptr, Tensor? out=None"
_TENSORS, _COUNTS = "Dict(str, Tensor)", "Dict(str, int[])"
_SAMPLING = (
    "bool csc=False, bool replace=False, bool directed=True, bool disjoint=False,"
    " str temporal_strategy='uniform', bool return_edge_id=True"
)

KERNELS: dict[str, Callable[..., Any]] = {
    f"knn({_SIDES}, int k=1, bool cosine=False, int num_workers=1) -> Tensor": knn,
    f"radius({_SIDES}, float r=1.0, int max_num_neighbors=32, int num_workers=1,"
    " bool ignore_same_index=False) -> Tensor": radius,
    f"nearest({_SIDES}) -> Tensor": cluster.nearest,
    "fps(Tensor src, Tensor ptr, float ratio=0.5, bool random_start=True) -> Tensor": fps,
    "grid_cluster(Tensor pos, Tensor size, Tensor? start=None, Tensor? end=None)"
    " -> Tensor": clouds.grid_cluster,
    f"graclus_cluster({_GRAPH}, Tensor? weight=None) -> Tensor": graclus_cluster,
    "edge_sample(Tensor start, Tensor rowptr, int count=0, float factor=1.0)"
    " -> Tensor": edge_sample,
    f"random_walk({_GRAPH}, Tensor seed, int walk_length, float p, float q) -> Tensor": random_walk,
    f"metis({_GRAPH}, int num_partitions, Tensor? node_weight=None, Tensor? edge_weight=None,"
    " bool recursive=False) -> Tensor": metis,
    "spline_basis(Tensor pseudo, Tensor kernel_size, Tensor is_open_spline, int degree=1)"
    " -> (Tensor, Tensor)": spline_basis,
    "spline_weighting(Tensor x, Tensor weight, Tensor basis, Tensor weight_index)"
    " -> Tensor": spline_weighting,
    f"neighbor_sample({_GRAPH}, Tensor seed, int[] num_neighbors, Tensor? node_time=None,"
    f" Tensor? edge_time=None, Tensor? seed_time=None, Tensor? edge_weight=None, {_SAMPLING})"
    " -> (Tensor, Tensor, Tensor, Tensor?, int[], int[])": pyg_samplers.neighbor_sample,
    f"hetero_neighbor_sample(str[] node_types, (str, str, str)[] edge_types,"
    f" {_TENSORS} rowptr_dict, {_TENSORS} col_dict, {_TENSORS} seed_dict,"
    f" {_COUNTS} num_neighbors_dict, {_TENSORS}? node_time_dict=None,"
    f" {_TENSORS}? edge_time_dict=None, {_TENSORS}? seed_time_dict=None,"
    f" {_TENSORS}? edge_weight_dict=None, {_SAMPLING}) -> ({_TENSORS}, {_TENSORS}, {_TENSORS},"
    f" {_TENSORS}?, {_COUNTS}, {_COUNTS})": pyg_samplers.hetero_operator,
    f"subgraph({_GRAPH}, Tensor nodes, bool return_edge_id) -> (Tensor, Tensor, Tensor?)": subgraph,
    "grouped_matmul(Tensor[] input, Tensor[] other) -> Tensor[]": functions.grouped_matmul,
    "segment_matmul(Tensor input, Tensor ptr, Tensor other) -> Tensor": functions.segment_matmul,
    "sampled_op(Tensor left, Tensor right, Tensor? left_index, Tensor? right_index, str op)"
    " -> Tensor": functions.sampled_op,
    "index_sort(Tensor indices, int? max=None) -> (Tensor, Tensor)": functions.index_sort,
    "softmax_csr(Tensor src, Tensor ptr, int dim=0) -> Tensor": functions.softmax_csr,
    f"scatter_sum({_SCATTER}) -> Tensor": scatter.scatter_sum,
    f"scatter_mul({_SCATTER}) -> Tensor": scatter.scatter_mul,
    f"scatter_mean({_SCATTER}) -> Tensor": scatter.scatter_mean,
    f"scatter_min({_SCATTER}) -> (Tensor, Tensor)": scatter.scatter_min,
    f"scatter_max({_SCATTER}) -> (Tensor, Tensor)": scatter.scatter_max,
    f"segment_sum_coo({_COO}) -> Tensor": segment.segment_sum_coo,
    f"segment_mean_coo({_COO}) -> Tensor": pyg_reductions.segment_mean_coo,
    f"segment_min_coo({_COO}) -> (Tensor, Tensor)": segment.segment_min_coo,
    f"segment_max_coo({_COO}) -> (Tensor, Tensor)": segment.segment_max_coo,
    f"segment_sum_csr({_CSR}) -> Tensor": pyg_reductions.segment_sum_csr,
    f"segment_mean_csr({_CSR}) -> Tensor": segment.segment_mean_csr,
    f"segment_min_csr({_CSR}) -> (Tensor, Tensor)": pyg_reductions.segment_min_csr,
    f"segment_max_csr({_CSR}) -> (Tensor, Tensor)": pyg_reductions.segment_max_csr,
    "gather_coo(Tensor src, Tensor index, Tensor? out=None) -> Tensor": segment.gather_coo,
    f"gather_csr({_CSR}) -> Tensor": segment.gather_csr,
}
