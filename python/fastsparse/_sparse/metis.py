"""Partitions by METIS, which trusts its input and so is given only what it can take."""

from typing import Any

import numpy
import torch
from torch import Tensor

from .._runtime.arguments import integer
from .convert import check_indices
from .diagonal import remove_diag
from .duplicates import coalesce
from .matrix import Matrix
from .placement import move_to
from .transpose import to_symmetric

# METIS adds weights up in its index type, which some builds make 32 bits wide.
_LARGEST_TOTAL = 1 << 29


def assign_parts(
    graph: Matrix, node_weight: Tensor | None, num_parts: int, recursive: bool
) -> Tensor:
    """The part of each node. Values are edge weights; directions and loops are ignored."""
    num_nodes, device = graph.plan.sizes[0], graph.plan.col.device
    if num_nodes != graph.plan.sizes[1]:
        raise ValueError(f"partition needs a square matrix, not {list(graph.plan.sizes)}")
    if integer(num_parts, "num_parts") < 1:
        raise ValueError(f"num_parts is {num_parts}, but it must be at least 1")
    _check_weights(graph.value, "value", graph.plan.nnz())
    _check_weights(node_weight, "node_weight", num_nodes)
    if num_parts == 1 or num_parts >= num_nodes:
        return torch.arange(num_nodes, device=device) % num_parts
    try:
        import pymetis
    except ImportError as error:
        # On a RuntimeError, PyG goes on to try pyg-lib.
        raise RuntimeError("partition needs METIS: pip install pymetis") from error

    graph = move_to(graph, torch.device("cpu"), False)
    check_indices(graph)
    if graph.value is not None:
        graph = coalesce(graph.with_value(graph.value.detach().double()), "sum")
    graph = to_symmetric(remove_diag(graph, 0), "max")
    adjacency = pymetis.CSRAdjacency(
        graph.plan.rowptr().long().numpy(), graph.plan.col.long().numpy()
    )
    _, parts = pymetis.part_graph(
        num_parts,
        adjacency,
        vweights=_whole_weights(node_weight),
        eweights=_whole_weights(graph.value),
        recursive=recursive,
    )
    return torch.from_numpy(numpy.array(parts, dtype=numpy.int64)).to(device)


def _check_weights(weights: Tensor | None, name: str, length: int) -> None:
    if weights is None:
        return
    if weights.shape != (length,):
        raise ValueError(f"{name} has shape {list(weights.shape)}, but partition needs [{length}]")
    if not weights.isfinite().all():
        raise ValueError(f"{name} holds an infinite or NaN weight, which METIS cannot take")


def _whole_weights(weights: Tensor | None) -> Any:
    """Positive integers in nearly the same proportions, after a shift if any is negative."""
    if weights is None or weights.numel() == 0:
        return None
    weights = weights.detach().cpu().double()
    if weights.min() < 0:
        weights = weights / 2 - weights.min() / 2  # halved, so that the difference cannot overflow
    if not weights.any():
        return None
    if weights.sum() > _LARGEST_TOTAL or not weights.equal(weights.round().clamp(min=1)):
        weights = weights / weights.max()
        weights = weights * (_LARGEST_TOTAL / weights.sum())
    return weights.round().clamp(min=1).long().numpy()
