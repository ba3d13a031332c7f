"""Message passing with edge features."""

from __future__ import annotations

import torch
from torch import Tensor

from .._messages.aggregate import extreme_messages, sum_messages
from .._messages.edges import Edges
from .._runtime.arguments import require_tensor_or_none
from ..tensor import SparseTensor
from .sorted_edges import SortedEdges, check_like, check_operand, edges_of


def _weights(
    adj: SparseTensor | SortedEdges, edges: Edges, edge_weight: Tensor | None
) -> Tensor | None:
    """In the order of the entries."""
    require_tensor_or_none(edge_weight, "edge_weight")
    value: Tensor | None = None
    if isinstance(adj, SparseTensor):
        value = adj.storage.value()
    if value is not None:
        if edge_weight is not None or value.dim() != 1:
            raise ValueError(
                "the values of adj weigh the messages, so they must have one dimension and cannot "
                "stand beside edge_weight; drop them with adj.set_value(None)"
            )
        return value
    if edge_weight is None:
        return None
    check_operand(edges, "entries", edge_weight, "edge_weight", [1])
    return edges.to_entries(edge_weight)


def aggregate(
    adj: SparseTensor | SortedEdges,
    x: Tensor,
    edge_attr: Tensor,
    combine: str = "add",
    relu: bool = False,
    reduce: str = "sum",
    edge_weight: Tensor | None = None,
) -> Tensor:
    """Reduces the messages `x[j] + edge_attr[e]` over the entries e = (i, j) of each row i.

    x is (N, F), edge_attr is (E, F) and the result is (M, F), in their common floating dtype.
    `combine="mul"` multiplies instead, and `relu` applies a ReLU to each message. `reduce` is
    "sum", "mean", "min" or "max", and an empty row gives zeros. In a sum or mean, the values of
    `adj` or else `edge_weight` (E,) weigh the messages, after the ReLU.

    >>> adj = SparseTensor(row=torch.tensor([0, 0, 1]), col=torch.tensor([0, 1, 1]))
    >>> x, edge_attr = torch.tensor([[1.0], [2.0]]), torch.tensor([[-5.0], [1.0], [3.0]])
    >>> aggregate(adj, x, edge_attr, relu=True)
    tensor([[3.],
            [5.]])
    """
    edges = edges_of(adj)
    check_operand(edges, "columns", x, "x", [2])
    check_like(edges, "entries", edge_attr, "edge_attr", [x.size(1)])
    if combine not in ["add", "mul"]:
        raise ValueError(f"combine is '{combine}', but it must be 'add' or 'mul'")
    dtype = torch.promote_types(x.dtype, edge_attr.dtype)
    x, edge_attr, multiplies = x.to(dtype), edge_attr.to(dtype), combine == "mul"
    if not x.is_floating_point():
        raise ValueError("x or edge_attr must have a floating dtype, and neither a complex one")
    weights = _weights(adj, edges, edge_weight)
    if weights is not None and weights.is_complex():
        raise ValueError("edge_weight or the values of adj are complex, but they must be real")
    if reduce in ["sum", "add", "mean"]:
        return sum_messages(edges, x, edge_attr, weights, multiplies, relu, reduce == "mean")
    if reduce not in ["min", "max"]:
        raise ValueError(
            f"reduce is '{reduce}', but it must be 'sum', 'add', 'mean', 'min' or 'max'"
        )
    if weights is not None:
        raise ValueError(f"reduce='{reduce}' takes neither edge_weight nor a matrix with values")
    out = extreme_messages(edges, x, edge_attr, multiplies, reduce == "max")
    return out.relu() if relu else out
