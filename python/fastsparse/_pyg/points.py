"""Stand-ins for the parts of PyG 2.8 that hide a bad input. They script where PyG's own do."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
import torch_geometric.typing
from torch import Tensor
from torch_geometric.index import index2ptr as pyg_index2ptr
from torch_geometric.nn import fps as pyg_fps
from torch_geometric.nn import knn_graph as pyg_knn_graph

from .._ops.indices import ind2ptr
from .._points import neighbors
from .._points.arguments import as_points
from .._runtime.arguments import size_covering
from .._runtime.loader import cuda_problem


def replacements() -> list[tuple[Callable[..., Any], Callable[..., Any]]]:
    if not hasattr(torch_geometric.typing, "WITH_KNN"):  # an older PyG passes the batch itself
        return []
    return [(pyg_index2ptr, index2ptr), (pyg_knn_graph, knn_graph), (pyg_fps, fps)]


def _has_kernels(tensor: Tensor) -> bool:
    if not torch.jit.is_scripting():
        if not isinstance(tensor, Tensor):
            return False
        if tensor.is_cuda and not torch.compiler.is_compiling():
            return cuda_problem() is None
    return tensor.is_cpu or tensor.is_cuda


def index2ptr(index: Tensor, size: int | None = None) -> Tensor:
    """Every search turns its batch into pointers with this. PyG's does not check the order."""
    if not (_has_kernels(index) and index.dim() == 1):
        return pyg_index2ptr(index, size)
    index = index.to(torch.promote_types(index.dtype, torch.int32))  # PyG takes any integer dtype
    return ind2ptr(index, size_covering(index) if size is None else int(size))


def knn_graph(
    x: Tensor,
    k: int,
    batch: Tensor | None = None,
    loop: bool = False,
    flow: str = "source_to_target",
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """PyG's asks for k + 1 neighbours and drops the loops, so duplicate points can keep k + 1."""
    if _has_kernels(x) and (batch is None or batch.device == x.device):
        return neighbors.knn_graph(x, k, batch, loop, flow, cosine)
    return pyg_knn_graph(x, k, batch, loop, flow, cosine, num_workers, batch_size)


def fps(
    x: Tensor,
    batch: Tensor | None = None,
    ratio: float = 0.5,
    random_start: bool = True,
    batch_size: int | None = None,
) -> Tensor:
    """PyG's takes each cloud of a stack for one point."""
    return pyg_fps(as_points(x, "x"), batch, ratio, random_start, batch_size)
