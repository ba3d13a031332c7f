"""Scriptable stand-ins for PyG's helpers. Each leaves to PyG what it would not do better."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
import torch_geometric.typing
from torch import Tensor
from torch_geometric.utils import scatter as pyg_scatter
from torch_geometric.utils import softmax as pyg_softmax
from torch_geometric.utils import spmm as pyg_spmm

from .._ops.reductions import reduce_groups
from .._scatter.sorted_index import size_covering
from ..tensor import SparseTensor


def replacements() -> list[tuple[Callable[..., Any], Callable[..., Any]]]:
    if torch_geometric.typing.SparseTensor is not SparseTensor:
        raise RuntimeError(
            "PyG is not using fastsparse's SparseTensor. Uninstall torch_sparse, and check that "
            "`import torch_sparse` then works; `fastsparse-doctor` says what is wrong"
        )
    return [(pyg_spmm, spmm), (pyg_scatter, scatter), (pyg_softmax, softmax)]


def _is_ours(src: Tensor, grouping: Tensor, dim: int) -> bool:
    if not torch.jit.is_scripting():
        # Inductor fuses PyG's version with its neighbours, and tracers need operators they know.
        is_traced = torch.jit.is_tracing() or not isinstance(src, Tensor)
        if is_traced or torch.compiler.is_compiling():
            return False
    return (
        src.is_cpu
        and src.is_floating_point()
        and grouping.dim() == 1
        and -src.dim() <= dim
        and dim < src.dim()
    )


def spmm(src: Tensor | SparseTensor, other: Tensor, reduce: str = "sum") -> Tensor:
    if isinstance(src, SparseTensor):
        return src.spmm(other, reduce)
    return pyg_spmm(src, other, reduce)


def scatter(
    src: Tensor, index: Tensor, dim: int = 0, dim_size: int | None = None, reduce: str = "sum"
) -> Tensor:
    # PyG's min and max share the gradient among ties and propagate NaN; ours do neither.
    if reduce in ["sum", "add", "mean"] and _is_ours(src, index, dim):
        # For a vector or a small tensor, torch is as fast and has less overhead in the gradient.
        if src.dim() > 1 and src.numel() >= 1 << 16 and index.numel() == src.size(dim):
            size = size_covering(index) if dim_size is None else int(dim_size)
            how = "mean" if reduce == "mean" else "sum"
            return reduce_groups(how, src, dim, size, index, None, None)
    return pyg_scatter(src, index, dim, dim_size, reduce)


def softmax(
    src: Tensor,
    index: Tensor | None = None,
    ptr: Tensor | None = None,
    num_nodes: int | None = None,
    dim: int = 0,
) -> Tensor:
    if ptr is not None and _is_ours(src, ptr, dim):
        return reduce_groups("softmax", src, dim, ptr.numel() - 1, None, ptr, None)
    if ptr is None and index is not None and _is_ours(src, index, dim):
        size = size_covering(index) if num_nodes is None else int(num_nodes)
        return reduce_groups("softmax", src, dim, size, index, None, None)
    return pyg_softmax(src, index, ptr, num_nodes, dim)
