"""Attention over the stored entries of a matrix. Only the pattern counts, never its values."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from ._arguments import constant, require_tensor
from ._functions import checked
from ._ops import attention as fused
from ._ops import spmm
from .tensor import SparseTensor


def _check_nodes(adj: SparseTensor, dim: int, x: Tensor, name: str, ranks: list[int]) -> None:
    require_tensor(x, name)
    if x.dim() not in ranks:
        raise ValueError(
            f"{name} has shape {list(x.shape)}, but its number of dimensions must be in {ranks}"
        )
    if x.size(0) != adj.sparse_size(dim):
        axis = "rows" if dim == 0 else "columns"
        raise ValueError(
            f"{name} has shape {list(x.shape)}, but the matrix has {adj.sparse_size(dim)} {axis}"
        )
    if x.device != adj.device():
        raise ValueError(f"{name} is on {x.device}, but the sparse matrix is on {adj.device()}")


def _attend(
    adj: SparseTensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    additive: bool,
    factor: float,
    dropout: float,
) -> Tensor:
    _check_nodes(checked(adj, "adj"), 1, v, "v", [2, 3])
    ranks = [v.dim() - 1 if additive else v.dim()]
    _check_nodes(adj, 0, q, "score_row" if additive else "q", ranks)
    _check_nodes(adj, 1, k, "score_col" if additive else "k", ranks)
    has_heads = v.dim() == 3
    if not has_heads:
        q, k, v = q.unsqueeze(1), k.unsqueeze(1), v.unsqueeze(1)
    seed: Tensor | None = None
    dropout = constant(dropout, "dropout")
    if dropout > 0:
        seed = torch.randint(1 << 62, (1,), device=v.device)
    pattern = adj.storage._matrix.pattern
    out, _ = fused.attention(
        pattern.rowptr(), pattern.col, q, k, v, additive, factor, dropout, seed, pattern.cache()
    )
    return out if has_heads else out.squeeze(1)


def sddmm(adj: SparseTensor, a: Tensor, b: Tensor) -> SparseTensor:
    """The pattern of `adj`, with `a[row] . b[col]` as its values.

    Operands (M, H, D) and (N, H, D) give values (nnz, H); (M, D) and (N, D) give (nnz,).
    """
    _check_nodes(checked(adj, "adj"), 0, a, "a", [2, 3])
    _check_nodes(adj, 1, b, "b", [a.dim()])
    pattern = adj.storage._matrix.pattern
    value = spmm.sddmm(pattern.rowptr(), pattern.col, a, b, a.dim() == 3, pattern.cache())
    return adj.set_value(value, "coo")


def dot_attention(
    adj: SparseTensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    scale: float | None = None,
    dropout: float = 0.0,
) -> Tensor:
    """Row i attends over its stored columns j, with the scores `scale * q[i] . k[j]`.

    q is (M, H, D), k is (N, H, D), v is (N, H, Dv) and the result is (M, H, Dv); the axis H may be
    left out. `scale` defaults to 1 / sqrt(D). `dropout` is the probability of dropping a weight,
    so pass 0 when evaluating. An empty row gives zeros. In Python, `scale` may be a learned tensor
    of one element.

    >>> adj = SparseTensor.from_dense(torch.tensor([[1, 1], [0, 1]]))
    >>> dot_attention(adj, torch.zeros(2, 4), torch.zeros(2, 4), torch.tensor([[2.0], [4.0]]))
    tensor([[3.],
            [4.]])
    """
    require_tensor(q, "q")
    if scale is None:
        scale = 1 / math.sqrt(max(q.size(-1), 1))
    if not torch.jit.is_scripting():
        if isinstance(scale, Tensor):
            q, scale = q * scale.reshape(()), 1.0
    return _attend(adj, q, k, v, False, constant(scale, "scale"), dropout)


def gat_attention(
    adj: SparseTensor,
    score_row: Tensor,
    score_col: Tensor,
    v: Tensor,
    negative_slope: float = 0.2,
    dropout: float = 0.0,
) -> Tensor:
    """`dot_attention` with the scores `leaky_relu(score_row[i] + score_col[j])`.

    score_row is (M, H) and score_col is (N, H). Their dtype may differ from that of v.
    """
    require_tensor(score_row, "score_row")
    require_tensor(score_col, "score_col")
    require_tensor(v, "v")
    dtype = torch.promote_types(v.dtype, torch.float32)
    slope = constant(negative_slope, "negative_slope")
    return _attend(adj, score_row.to(dtype), score_col.to(dtype), v, True, slope, dropout)
