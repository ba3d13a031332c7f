"""Attention over the stored entries of a matrix. Only the pattern counts, never its values."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from ._ops import calls
from .tensor import SparseTensor


def _check_nodes(adj: SparseTensor, dim: int, x: Tensor, name: str, ranks: list[int]) -> None:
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
    _check_nodes(adj, 1, v, "v", [2, 3])
    ranks = [v.dim() - 1 if additive else v.dim()]
    _check_nodes(adj, 0, q, "score_row" if additive else "q", ranks)
    _check_nodes(adj, 1, k, "score_col" if additive else "k", ranks)
    has_heads = v.dim() == 3
    if not has_heads:
        q, k, v = q.unsqueeze(1), k.unsqueeze(1), v.unsqueeze(1)
    seed: Tensor | None = None
    if dropout > 0:
        seed = torch.randint(1 << 62, (1,), device=v.device)
    storage = adj.storage
    rowptr, col = storage._row_pointers(), storage._col
    out = calls.attention(rowptr, col, q, k, v, additive, factor, dropout, seed, storage._cache)
    return out if has_heads else out.squeeze(1)


def sddmm(adj: SparseTensor, a: Tensor, b: Tensor) -> SparseTensor:
    """The pattern of `adj`, with `a[row] . b[col]` as its values.

    Operands (M, H, D) and (N, H, D) give values (nnz, H); (M, D) and (N, D) give (nnz,).
    """
    _check_nodes(adj, 0, a, "a", [2, 3])
    _check_nodes(adj, 1, b, "b", [a.dim()])
    storage = adj.storage
    value = calls.sddmm(storage._row_pointers(), storage._col, a, b, a.dim() == 3, storage._cache)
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
    so pass 0 when evaluating. An empty row gives zeros.
    """
    if scale is None:
        scale = 1 / math.sqrt(max(q.size(-1), 1))
    return _attend(adj, q, k, v, False, scale, dropout)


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
    dtype = torch.promote_types(v.dtype, torch.float32)
    return _attend(adj, score_row.to(dtype), score_col.to(dtype), v, True, negative_slope, dropout)
