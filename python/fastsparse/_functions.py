"""SparseTensor's methods as free functions, which is how scripted PyG layers call them."""

from __future__ import annotations

import torch
from torch import Tensor

from ._sparse import normalize
from .tensor import SparseTensor


def matmul(src: SparseTensor, other: Tensor, reduce: str = "sum") -> Tensor:
    return src.matmul(other, reduce)


def t(src: SparseTensor) -> SparseTensor:
    return src.t()


def remove_diag(src: SparseTensor, k: int = 0) -> SparseTensor:
    return src.remove_diag(k)


def set_diag(src: SparseTensor, values: Tensor | None = None, k: int = 0) -> SparseTensor:
    return src.set_diag(values, k)


def fill_diag(src: SparseTensor, fill_value: float, k: int = 0) -> SparseTensor:
    return src.fill_diag(fill_value, k)


def get_diag(src: SparseTensor, k: int = 0) -> Tensor:
    return src.get_diag(k)


def sum(src: SparseTensor, dim: int | None = None) -> Tensor:
    return src.sum(dim)


def mean(src: SparseTensor, dim: int | None = None) -> Tensor:
    return src.mean(dim)


def min(src: SparseTensor, dim: int | None = None) -> Tensor:
    return src.min(dim)


def max(src: SparseTensor, dim: int | None = None) -> Tensor:
    return src.max(dim)


def mul(src: SparseTensor, other: Tensor) -> SparseTensor:
    return src.mul(other)


def gcn_norm(
    adj: SparseTensor,
    improved: bool = False,
    add_self_loops: bool = True,
    dtype: torch.dtype | None = None,
) -> SparseTensor:
    """Returns D^-1/2 A D^-1/2, where D holds the row sums of A.

    With `add_self_loops`, the diagonal of A is first set to 1, or to 2 if `improved`. `dtype`
    defaults to that of floating values, else float32.
    """
    return adj.from_storage(normalize.gcn_norm(adj.storage, improved, add_self_loops, dtype))
