"""Partitions by METIS, which trusts its input and so is given only what it can take."""

from typing import Any

import numpy
import torch
from torch import Tensor

from .._sparse.convert import check_indices
from .._sparse.diagonal import remove_diag
from .._sparse.transpose import to_symmetric
from ..storage import SparseStorage

# METIS adds weights up in its index type, which some builds make 32 bits wide.
_LARGEST_TOTAL = 1 << 29


def assign_parts(
    graph: SparseStorage, node_weight: Tensor | None, num_parts: int, recursive: bool
) -> Tensor:
    """The part of each node. Values are edge weights; directions and loops are ignored."""
    num_nodes, device = graph._sparse_sizes[0], graph._col.device
    if num_nodes != graph._sparse_sizes[1]:
        raise ValueError(f"partition needs a square matrix, not {list(graph._sparse_sizes)}")
    if num_parts < 1:
        raise ValueError(f"num_parts is {num_parts}, but it must be at least 1")
    _check_weights(graph._value, "value", graph._col.numel())
    _check_weights(node_weight, "node_weight", num_nodes)
    if num_parts == 1 or num_parts >= num_nodes:
        return torch.arange(num_nodes, device=device) % num_parts
    try:
        import pymetis
    except ImportError as error:
        # On a RuntimeError, PyG goes on to try pyg-lib.
        raise RuntimeError("partition needs METIS: pip install pymetis") from error

    graph = graph.to_device(torch.device("cpu"))
    check_indices(graph)
    if graph._value is not None:
        graph = graph.set_value(graph._value.detach().double(), "coo")
    graph = to_symmetric(remove_diag(graph, 0), "max")
    adjacency = pymetis.CSRAdjacency(graph.rowptr().long().numpy(), graph._col.long().numpy())
    _, parts = pymetis.part_graph(
        num_parts,
        adjacency,
        vweights=_whole_weights(node_weight),
        eweights=_whole_weights(graph._value),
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
