"""`torch.ops.torch_sparse`."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._ops.indices import ind2ptr, ptr2ind
from .._ops.spmm import spmm_mean, spmm_sum
from .._ops.spmm_extremum import spmm_max, spmm_min
from . import samplers


def _like(mat: Tensor, value: Tensor | None) -> Tensor | None:
    """Under autocast, PyG passes float32 values beside a half `mat`."""
    return value.to(mat.dtype) if value is not None and mat.is_floating_point() else value


def _extremum(operator: Callable[..., Any]) -> Callable[..., Any]:
    return lambda rowptr, col, value, mat: operator(rowptr, col, _like(mat, value), mat, None)


def _token(rowptr: Tensor, csr2csc: Tensor | None) -> Tensor | None:
    """A caller who passes a transpose uses the matrix again, for as long as its pointers live."""
    return None if csr2csc is None else rowptr


def _spmm_sum(
    row: Tensor | None,
    rowptr: Tensor,
    col: Tensor,
    value: Tensor | None,
    colptr: Tensor | None,
    csr2csc: Tensor | None,
    mat: Tensor,
) -> Tensor:
    return spmm_sum(rowptr, col, _like(mat, value), mat, _token(rowptr, csr2csc))


def _spmm_mean(
    row: Tensor | None,
    rowptr: Tensor,
    col: Tensor,
    value: Tensor | None,
    rowcount: Tensor | None,
    colptr: Tensor | None,
    csr2csc: Tensor | None,
    mat: Tensor,
) -> Tensor:
    return spmm_mean(rowptr, col, _like(mat, value), mat, _token(rowptr, csr2csc))


def _non_diag_mask(row: Tensor, col: Tensor, num_rows: int, num_cols: int, k: int) -> Tensor:
    """Marks where sorted entries off diagonal k stand once that diagonal is merged in."""
    first_row = max(-k, 0)
    length = max(min(num_rows - first_row, num_cols - max(k, 0)), 0)
    inserted_before = (row - first_row + (col > row + k)).clamp(0, length)
    places = torch.arange(row.numel(), device=row.device) + inserted_before
    return row.new_zeros(row.numel() + length, dtype=torch.bool).scatter_(0, places, col != row + k)


_GRAPH = "Tensor rowptr, Tensor col"
_MATRIX = f"{_GRAPH}, Tensor? value"
_TRANSPOSE = "Tensor? colptr, Tensor? csr2csc"
_BY_TYPE = "Dict(str, Tensor)"
_TYPES = "str[] node_types, (str, str, str)[] edge_types"
_TYPED_GRAPH = f"{_BY_TYPE} colptr, {_BY_TYPE} row, {_BY_TYPE} seed, Dict(str, int[]) num"
_HOPS = "int hops, bool replace, bool directed"
_PARTS = "int parts, bool recursive"


def _results(count: int, kind: str = "Tensor") -> str:
    return f"({', '.join([kind] * count)})"


KERNELS: dict[str, Callable[..., Any]] = {
    f"spmm_sum(Tensor? row, {_MATRIX}, {_TRANSPOSE}, Tensor mat) -> Tensor": _spmm_sum,
    f"spmm_mean(Tensor? row, {_MATRIX}, Tensor? rowcount, {_TRANSPOSE}, Tensor mat)"
    " -> Tensor": _spmm_mean,
    f"spmm_min({_MATRIX}, Tensor mat) -> {_results(2)}": _extremum(spmm_min),
    f"spmm_max({_MATRIX}, Tensor mat) -> {_results(2)}": _extremum(spmm_max),
    "ind2ptr(Tensor ind, SymInt M) -> Tensor": ind2ptr,
    "ptr2ind(Tensor ptr, SymInt E) -> Tensor": ptr2ind,
    "non_diag_mask(Tensor row, Tensor col, int M, int N, int k) -> Tensor": _non_diag_mask,
    f"random_walk({_GRAPH}, Tensor start, int length) -> Tensor": samplers.random_walk,
    "saint_subgraph(Tensor idx, Tensor rowptr, Tensor row, Tensor col)"
    f" -> {_results(3)}": samplers.saint_subgraph,
    f"sample_adj({_GRAPH}, Tensor idx, int num, bool replace)"
    f" -> {_results(4)}": samplers.sample_adj,
    f"ego_k_hop_sample_adj({_GRAPH}, Tensor idx, int depth, int num, bool replace)"
    f" -> {_results(6)}": samplers.ego_k_hop_sample_adj,
    "neighbor_sample(Tensor colptr, Tensor row, Tensor seed, int[] num, bool replace,"
    f" bool directed) -> {_results(4)}": samplers.neighbor_sample,
    f"hetero_neighbor_sample({_TYPES}, {_TYPED_GRAPH}, {_HOPS})"
    f" -> {_results(4, _BY_TYPE)}": samplers.hetero_neighbor_sample,
    f"hetero_temporal_neighbor_sample({_TYPES}, {_TYPED_GRAPH}, {_BY_TYPE} node_time, {_HOPS})"
    f" -> {_results(4, _BY_TYPE)}": samplers.hetero_temporal_neighbor_sample,
    f"hgt_sample({_TYPED_GRAPH}, int hops) -> {_results(4, _BY_TYPE)}": samplers.hgt_sample,
    f"relabel(Tensor col, Tensor idx) -> {_results(2)}": samplers.relabel,
    f"relabel_one_hop({_MATRIX}, Tensor idx, bool bipartite)"
    " -> (Tensor, Tensor, Tensor?, Tensor)": samplers.relabel_one_hop,
    f"partition({_MATRIX}, {_PARTS}) -> Tensor": samplers.partition,
    f"partition2({_MATRIX}, Tensor? node_weight, {_PARTS}) -> Tensor": samplers.partition2,
    f"mt_partition({_MATRIX}, Tensor? node_weight, {_PARTS}, int workers)"
    " -> Tensor": samplers.mt_partition,
}
