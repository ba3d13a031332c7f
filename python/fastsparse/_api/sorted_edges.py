"""An edge list that is sorted once, and the checks of operands against a graph."""

from __future__ import annotations

from torch import Tensor

from .._messages.edges import Edges, sort_edges
from .._ops.indices import inspect_pattern
from .._runtime.arguments import axis_size, index_pair, index_vector, require_pair, require_tensor
from .._runtime.modes import can_read
from ..tensor import SparseTensor


class SortedEdges:
    """An `edge_index` (2, E) of sources and targets, sorted by target.

    `aggregate` and the attention functions take it in place of a matrix with a row for each target.
    Features and weights of edges then stay in the order of `edge_index`. As in PyG, `size` is
    `(num_sources, num_targets)`. A later edit of `edge_index` does not reach it.

    >>> edges = SortedEdges(torch.tensor([[0, 1, 0], [1, 0, 0]]), (2, 2))
    >>> aggregate(edges, torch.tensor([[1.0], [2.0]]), torch.tensor([[10.0], [20.0], [30.0]]))
    tensor([[53.],
            [11.]])
    """

    def __init__(self, edge_index: Tensor, size: tuple[int, int]) -> None:
        require_pair(size, "size")
        source, target = index_pair(edge_index, "edge_index")
        source = index_vector(source, "edge_index", target)
        num_sources, num_targets = axis_size(size[0], source), axis_size(size[1], target)
        if can_read(source):
            inspect_pattern(target, None, source, num_targets, num_sources)
        self._edges = sort_edges(source, target, num_sources, num_targets)


def edges_of(adj: SparseTensor | SortedEdges) -> Edges:
    if isinstance(adj, SortedEdges):
        return adj._edges
    if isinstance(adj, SparseTensor):
        return Edges(adj.storage._matrix.plan, None)
    raise TypeError(f"adj must be a SparseTensor or SortedEdges, not {type(adj).__name__}")


def check_operand(edges: Edges, axis: str, x: Tensor, name: str, ranks: list[int]) -> None:
    """`x` has a row for each of the matrix's rows, columns or entries, as `axis` says."""
    require_tensor(x, name)
    plan = edges.plan
    if x.dim() not in ranks:
        raise ValueError(
            f"{name} has shape {list(x.shape)}, but its number of dimensions must be in {ranks}"
        )
    length = plan.nnz() if axis == "entries" else plan.sizes[0 if axis == "rows" else 1]
    if x.size(0) != length:
        raise ValueError(f"{name} has shape {list(x.shape)}, but the matrix has {length} {axis}")
    if x.device != plan.col.device:
        raise ValueError(f"{name} is on {x.device}, but the sparse matrix is on {plan.col.device}")


def check_like(edges: Edges, axis: str, x: Tensor, name: str, features: list[int]) -> None:
    """The same, for an operand whose other axes are known."""
    check_operand(edges, axis, x, name, [len(features) + 1])
    if list(x.shape[1:]) != features:
        raise ValueError(
            f"{name} has shape {list(x.shape)}, but its axes after the first must be {features}"
        )
