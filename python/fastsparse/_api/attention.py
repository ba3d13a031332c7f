"""Attention over the stored entries of a matrix. Only the pattern counts, never its values.

Row i of an M x N matrix gathers from its stored columns, so with PyG's conventions pass `adj_t`.
`dot_attention` has the scores of PyG's `TransformerConv`, `gat_attention` those of `GATConv`, and
`gatv2_attention` those of `GATv2Conv`. None needs a temporary of entries x features.

- Attention ignores the values of the matrix, and adds no self loops. An entry that is stored twice
  counts twice.
- Tensors of the E edges follow the order of the matrix's entries. To leave them in the order of an
  `edge_index`, pass `SortedEdges`.
- A row that is empty, or whose scores are all minus infinity, gives zeros and has zero derivatives.
- Dropout drops each weight after the softmax, and scales the rest by 1 / (1 - p). It follows
  `torch.manual_seed`. `negative_slope` and `dropout` are not differentiated, and a tensor that
  needs a gradient is refused for them.
- `v` is float32, float64, float16 or bfloat16, and the last two have float32 scores and sums. `q`
  and `k` have its dtype; GAT's scores, `att` and the terms of edges may have any real one. The
  gradients of the scores use the stored result, and so carry its rounding.
- An operand whose features are adjacent is read in place, such as a part of one projection.
- `return_weights` is not available in TorchScript.

Without terms of edges or `return_weights`, `dot_attention` and `gat_attention` read each entry once
and keep two numbers for each row and head. Their backward pass computes the weights and the dropout
mask again. Every other call holds several tensors of entries x heads, as do forward mode,
`create_graph=True` and the gradients of `torch.func`.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, TypeAlias

import torch
from torch import Tensor

from .._messages import attention as steps
from .._messages.edges import Edges
from .._ops import spmm
from .._runtime.arguments import constant, require_tensor
from ..tensor import SparseTensor
from .functions import checked
from .sorted_edges import SortedEdges, check_like, check_operand, edges_of

# A Tensor, or with `return_weights` a pair of them. TorchScript needs one type.
if TYPE_CHECKING:
    Attended: TypeAlias = Any
else:
    Attended = Tensor


def _with_heads(x: Tensor, v: Tensor) -> Tensor:
    return x if v.dim() == 3 else x.unsqueeze(1)


def _like(x: Tensor, v: Tensor) -> Tensor:
    """Undoes `_with_heads`."""
    return x if v.dim() == 3 else x.squeeze(1)


def _cast(x: Tensor, name: str, dtype: torch.dtype) -> Tensor:
    if x.is_complex():
        raise ValueError(f"{name} is complex, but attention takes only real numbers")
    return x.to(dtype)


def _of_edges(edges: Edges, x: Tensor, name: str, like: Tensor, v: Tensor) -> Tensor:
    """Checks features of edges against those of the nodes that they are added to."""
    check_like(edges, "entries", x, name, list(like.shape[1:]))
    return _with_heads(_cast(x, name, like.dtype), v)


def _bias(edges: Edges, bias: Tensor, v: Tensor) -> Tensor:
    check_like(edges, "entries", bias, "bias", list(v.shape[1:-1]))
    return _with_heads(_cast(bias, "bias", torch.promote_types(v.dtype, torch.float32)), v)


def _seed(dropout: float, v: Tensor) -> Tensor | None:
    return torch.randint(1 << 62, (1,), device=v.device) if dropout > 0 else None


def _in_one_pass(
    edges: Edges, q: Tensor, k: Tensor, v: Tensor, additive: bool, factor: float, dropout: float
) -> Tensor:
    q, k, dropout = _with_heads(q, v), _with_heads(k, v), constant(dropout, "dropout")
    seed = _seed(dropout, v)
    out = steps.attend_in_one_pass(edges, q, k, _with_heads(v, v), additive, factor, dropout, seed)
    return _like(out, v)


def _from_scores(
    edges: Edges,
    scores: Tensor,
    v: Tensor,
    dropout: float,
    edge_value: Tensor | None,
    return_weights: bool,
) -> Attended:
    dropout = constant(dropout, "dropout")
    if not (dropout >= 0 and dropout <= 1):
        raise ValueError(f"dropout is {dropout}, outside the valid range [0, 1]")
    weights, seed = steps.masked_softmax(edges, scores), _seed(dropout, v)
    if seed is not None:
        weights = steps.dropped(weights, dropout, seed)
    out = steps.weigh_sources(edges, weights, _with_heads(v, v))
    if edge_value is not None:
        edge_value = _of_edges(edges, edge_value, "edge_value", v, v)
        out = out + steps.weigh_edges(edges, weights, edge_value)
    if return_weights:
        if not torch.jit.is_scripting():
            return _like(out, v), _like(edges.to_edges(weights), v)
        raise ValueError("return_weights is not available in TorchScript")
    return _like(out, v)


def sddmm(adj: SparseTensor, a: Tensor, b: Tensor) -> SparseTensor:
    """The pattern of `adj`, with `a[row] . b[col]` as its values.

    Operands (M, H, D) and (N, H, D) give values (nnz, H); (M, D) and (N, D) give (nnz,). With
    `softmax` and a product, it builds attention with any other score:

    >>> adj, x = SparseTensor.eye(5), torch.randn(5, 4, 16)
    >>> scores = sddmm(adj, x, x).add_nnz(torch.randn(5, 4), layout="coo")
    >>> (scores.softmax(1) @ x).shape
    torch.Size([5, 4, 16])
    """
    edges = edges_of(checked(adj, "adj"))
    check_operand(edges, "rows", a, "a", [2, 3])
    check_operand(edges, "columns", b, "b", [a.dim()])
    plan = edges.plan
    value = spmm.sddmm(plan.rowptr(), plan.col, a, b, a.dim() == 3, plan.cache())
    return adj.set_value(value, "coo")


def dot_attention(
    adj: SparseTensor | SortedEdges,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    scale: float | None = None,
    dropout: float = 0.0,
    bias: Tensor | None = None,
    edge_key: Tensor | None = None,
    edge_value: Tensor | None = None,
    return_weights: bool = False,
) -> Attended:
    """Row i attends over its stored columns j, with the scores `scale * q[i] . k[j]`.

    q is (M, H, D), k is (N, H, D), v is (N, H, Dv) and the result is (M, H, Dv); the axis H may be
    left out. `scale` defaults to 1 / sqrt(D). `dropout` is the probability of dropping a weight,
    so pass 0 when evaluating. An empty row gives zeros. In Python, `scale` may be a learned tensor
    of one element.

    `bias` (E, H) is added to the scores, `edge_key` (E, H, D) to the keys and `edge_value`
    (E, H, Dv) to the values. With `return_weights` the weights (E, H), after dropout, come second.

    >>> adj = SparseTensor.from_dense(torch.tensor([[1, 1], [0, 1]]))
    >>> dot_attention(adj, torch.zeros(2, 4), torch.zeros(2, 4), torch.tensor([[2.0], [4.0]]))
    tensor([[3.],
            [4.]])
    """
    edges = edges_of(adj)
    check_operand(edges, "columns", v, "v", [2, 3])
    check_operand(edges, "rows", q, "q", [v.dim()])
    check_operand(edges, "columns", k, "k", [v.dim()])
    if scale is None:
        scale = 1 / math.sqrt(max(q.size(-1), 1))
    if not torch.jit.is_scripting():
        if isinstance(scale, Tensor):
            q, scale = q * scale.reshape(()), 1.0
    scale = constant(scale, "scale")
    if bias is None and edge_key is None and edge_value is None and not return_weights:
        return _in_one_pass(edges, q, k, v, False, scale, dropout)
    queries = _with_heads(q, v)
    scores = steps.dot_scores(edges, queries, _with_heads(k, v))
    if edge_key is not None:
        edge_key = _of_edges(edges, edge_key, "edge_key", k, v)
        scores = scores + steps.dot_scores_of_edges(edges, queries, edge_key)
    scores = scores * scale
    if bias is not None:
        scores = scores + edges.to_entries(_bias(edges, bias, v))
    return _from_scores(edges, scores, v, dropout, edge_value, return_weights)


def gat_attention(
    adj: SparseTensor | SortedEdges,
    score_row: Tensor,
    score_col: Tensor,
    v: Tensor,
    negative_slope: float = 0.2,
    dropout: float = 0.0,
    bias: Tensor | None = None,
    edge_value: Tensor | None = None,
    return_weights: bool = False,
) -> Attended:
    """`dot_attention` with the scores `leaky_relu(score_row[i] + score_col[j] + bias[e])`.

    score_row is (M, H), score_col is (N, H) and bias is (E, H). Their dtype may differ from that
    of v.
    """
    edges = edges_of(adj)
    check_operand(edges, "columns", v, "v", [2, 3])
    check_operand(edges, "rows", score_row, "score_row", [v.dim() - 1])
    check_operand(edges, "columns", score_col, "score_col", [v.dim() - 1])
    dtype = torch.promote_types(v.dtype, torch.float32)
    score_row = _cast(score_row, "score_row", dtype)
    score_col = _cast(score_col, "score_col", dtype)
    slope = constant(negative_slope, "negative_slope")
    if bias is None and edge_value is None and not return_weights:
        return _in_one_pass(edges, score_row, score_col, v, True, slope, dropout)
    if bias is not None:
        bias = _bias(edges, bias, v)
    score_row, score_col = _with_heads(score_row, v), _with_heads(score_col, v)
    scores = steps.additive_scores(edges, score_row, score_col, bias, slope)
    return _from_scores(edges, scores, v, dropout, edge_value, return_weights)


def gatv2_attention(
    adj: SparseTensor | SortedEdges,
    x_row: Tensor,
    x_col: Tensor,
    att: Tensor,
    v: Tensor,
    negative_slope: float = 0.2,
    dropout: float = 0.0,
    bias: Tensor | None = None,
    edge_attr: Tensor | None = None,
    edge_value: Tensor | None = None,
    return_weights: bool = False,
) -> Attended:
    """`dot_attention` with the scores `att . leaky_relu(x_row[i] + x_col[j] + edge_attr[e])`.

    x_row is (M, H, D), x_col is (N, H, D), att is (H, D) and edge_attr is (E, H, D). `bias` (E, H)
    is added to the scores.
    """
    edges = edges_of(adj)
    check_operand(edges, "columns", v, "v", [2, 3])
    check_operand(edges, "columns", x_col, "x_col", [v.dim()])
    check_like(edges, "rows", x_row, "x_row", list(x_col.shape[1:]))
    require_tensor(att, "att")
    if att.shape != x_col.shape[1:]:
        raise ValueError(f"att has shape {list(att.shape)}, but it must be {list(x_col.shape[1:])}")
    if edge_attr is not None:
        edge_attr = _of_edges(edges, edge_attr, "edge_attr", x_col, v)
    x_row, x_col = _with_heads(x_row, v), _with_heads(x_col, v)
    slope = constant(negative_slope, "negative_slope")
    att = _cast(att, "att", x_col.dtype)
    scores = steps.gatv2_scores(edges, x_row, x_col, edge_attr, att, slope)
    if bias is not None:
        scores = scores + edges.to_entries(_bias(edges, bias, v))
    return _from_scores(edges, scores, v, dropout, edge_value, return_weights)
