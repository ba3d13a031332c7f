"""Scriptable stand-ins for PyG's helpers. Each leaves to PyG what it would not do better."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
import torch_geometric.typing
from torch import Tensor
from torch_geometric import Index
from torch_geometric.utils import scatter as pyg_scatter
from torch_geometric.utils import softmax as pyg_softmax
from torch_geometric.utils import spmm as pyg_spmm

from .._fuse import deferred, reductions, report, sizes
from .._fuse.checks import INDEX_TYPES
from .._fuse.programs.expressions import WIDE
from .._fuse.rules.scatters import grouped
from .._fuse.rules.table import rule
from .._ops.reductions import reduce_groups
from .._plan.index_plan import plan_of
from .._runtime.arguments import size_covering
from .._runtime.modes import is_eager
from ..tensor import SparseTensor
from . import loops, points


def replacements() -> list[tuple[Callable[..., Any], Callable[..., Any]]]:
    if torch_geometric.typing.SparseTensor is not SparseTensor:
        raise RuntimeError(
            "PyG is not using fastsparse's SparseTensor. Uninstall torch_sparse, and check that "
            "`import torch_sparse` then works; `fastsparse-doctor` says what is wrong"
        )
    return [
        (pyg_spmm, spmm),
        (pyg_scatter, scatter),
        (pyg_softmax, softmax),
        *loops.replacements(),
        *points.replacements(),
    ]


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


def _is_large(src: Tensor, dim: int, num_edges: int, num_nodes: int) -> bool:
    """For a vector or a small tensor, torch is as fast and has less overhead in the gradient."""
    width = src.numel() // max(src.size(dim), 1)
    if not torch.jit.is_scripting():
        return src.dim() > 1 and sizes.repays_sorting(num_edges, num_nodes, width, on_gpu=False)
    return src.dim() > 1 and num_edges * width >= 1 << 16


def plain(index: Any) -> Any:
    return index.as_tensor() if type(index) is Index else index


def _is_deferred(tensor: Any) -> bool:
    return not torch.compiler.is_compiling() and type(tensor) is deferred.Deferred


@rule(pyg_scatter)
def _sum_messages(src: Any, index: Tensor, dim: int, dim_size: int, reduce: str) -> Tensor:
    """PyG's own would also fuse, but then add the result to a tensor of zeros."""
    how = reductions.mean if reduce == "mean" else reductions.total
    return how(*grouped(src, dim, index, dim_size))


def _sorted_once(index: Any, size: int) -> tuple[Tensor, Tensor, Tensor] | None:
    """The `index`, `ptr` and `order` of the operators over groups, unless the index is bad."""
    index = plain(index)
    if not (type(index) is Tensor and index.is_cpu and index.dtype in INDEX_TYPES and is_eager()):
        return None
    plan = plan_of(index)
    return plan.groups(size) if plan.extents()[0] <= size else None


def _reduce(how: str, src: Tensor, dim: int, size: int, index: Tensor) -> Tensor | None:
    """None for a bad index, so that the error is PyG's own."""
    if not torch.jit.is_scripting():
        if is_eager():
            groups = _sorted_once(index, size)
            return None if groups is None else reduce_groups(how, src, dim, size, *groups)
    return reduce_groups(how, src, dim, size, index, None, None)


def _editable(weights: Tensor) -> Tensor:
    """Our gradient reads the softmax, and PyG's does not, so its users apply dropout in place."""
    return weights.clone() if weights.requires_grad else weights


def spmm(src: Tensor | SparseTensor, other: Tensor, reduce: str = "sum") -> Tensor:
    if isinstance(src, SparseTensor):
        if not torch.jit.is_scripting():
            if not torch.compiler.is_compiling():
                report.note_fused()
        return src.spmm(other, reduce)
    return pyg_spmm(src, other, reduce)


def scatter(
    src: Tensor, index: Tensor, dim: int = 0, dim_size: int | None = None, reduce: str = "sum"
) -> Tensor:
    if not torch.jit.is_scripting():
        if not torch.compiler.is_compiling() and type(src) is Tensor and not torch.jit.is_tracing():
            if src.numel() < sizes.LEAST_ELEMENTS:
                return pyg_scatter(src, index, dim, dim_size, reduce)
        elif _is_deferred(src):
            if reduce in ["sum", "add", "mean"] and isinstance(dim_size, int):
                return deferred.call(pyg_scatter, (src, plain(index), dim, dim_size, reduce), {})
            return pyg_scatter(src, plain(index), dim, dim_size, reduce)
    # PyG's min and max share the gradient among ties and propagate NaN; ours do neither.
    if reduce in ["sum", "add", "mean"] and _is_ours(src, index, dim):
        known_size = 0 if dim_size is None else int(dim_size)
        if index.numel() == src.size(dim) and _is_large(src, dim, index.numel(), known_size):
            size = size_covering(index) if dim_size is None else known_size
            out = _reduce("mean" if reduce == "mean" else "sum", src, dim, size, index)
            if out is not None:
                return out
    return pyg_scatter(src, index, dim, dim_size, reduce)


def softmax(
    src: Tensor,
    index: Tensor | None = None,
    ptr: Tensor | None = None,
    num_nodes: int | None = None,
    dim: int = 0,
) -> Tensor:
    if not torch.jit.is_scripting():
        # Scores are stored. Whole messages go through PyG's steps, each of which fuses.
        if _is_deferred(src) and index is not None and src.numel() >= WIDE * index.numel():
            return pyg_softmax(src, plain(index), None, num_nodes, dim)
    if ptr is not None and _is_ours(src, ptr, dim):
        return _editable(reduce_groups("softmax", src, dim, ptr.numel() - 1, None, ptr, None))
    if ptr is None and index is not None and _is_ours(src, index, dim):
        size = size_covering(index) if num_nodes is None else int(num_nodes)
        out = _reduce("softmax", src, dim, size, index)
        if out is not None:
            return _editable(out)
    return pyg_softmax(src, index, ptr, num_nodes, dim)
