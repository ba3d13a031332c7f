"""The functions that torch_sparse keeps in its submodules, under names the top level also uses."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .._api.functions import checked
from .._sparse import matmul
from .._sparse import reduce as reductions
from ..tensor import SparseTensor


def spmm(src: SparseTensor, other: Tensor, reduce: str = "sum") -> Tensor:
    """`src.spmm(other, reduce)`: (M, N) times (..., N, F)."""
    return checked(src, "src").spmm(other, reduce)


def spmm_sum(src: SparseTensor, other: Tensor) -> Tensor:
    """`spmm` with 'sum'."""
    return checked(src, "src").spmm(other, "sum")


def spmm_add(src: SparseTensor, other: Tensor) -> Tensor:
    """`spmm` with 'add'."""
    return checked(src, "src").spmm(other, "add")


def spmm_mean(src: SparseTensor, other: Tensor) -> Tensor:
    """`spmm` with 'mean'."""
    return checked(src, "src").spmm(other, "mean")


def spmm_min(src: SparseTensor, other: Tensor) -> tuple[Tensor, Tensor]:
    """`spmm` with 'min', and the entry behind each result: both (..., M, F)."""
    return matmul.extremum(checked(src, "src").storage._matrix, other, False)


def spmm_max(src: SparseTensor, other: Tensor) -> tuple[Tensor, Tensor]:
    """`spmm` with 'max', and the entry behind each result: both (..., M, F)."""
    return matmul.extremum(checked(src, "src").storage._matrix, other, True)


def spspmm(src: SparseTensor, other: SparseTensor, reduce: str = "sum") -> SparseTensor:
    """`src.spspmm(other, reduce)`: (M, N) times a sparse (N, P)."""
    return checked(src, "src").spspmm(other, reduce)


def spspmm_sum(src: SparseTensor, other: SparseTensor) -> SparseTensor:
    """`spspmm` with 'sum'."""
    return checked(src, "src").spspmm(other, "sum")


def spspmm_add(src: SparseTensor, other: SparseTensor) -> SparseTensor:
    """`spspmm` with 'add'."""
    return checked(src, "src").spspmm(other, "add")


def reduction(src: SparseTensor, dim: int | None = None, reduce: str = "sum") -> Tensor:
    """`src.sum(dim)`, or the 'mean', 'min' or 'max'."""
    return reductions.reduction(checked(src, "src").storage._matrix, dim, reduce)


def from_scipy(mat: Any, has_value: bool = True) -> SparseTensor:
    """`SparseTensor.from_scipy`."""
    return SparseTensor.from_scipy(mat, has_value)


def to_scipy(src: SparseTensor, layout: str | None = None, dtype: torch.dtype | None = None) -> Any:
    """`src.to_scipy`."""
    return checked(src, "src").to_scipy(layout, dtype)


def index_sort(inputs: Tensor, max_value: int | None = None) -> tuple[Tensor, Tensor]:
    """`max_value` is only a hint, and `inputs` may be negative, so torch does the sorting."""
    return inputs.sort(stable=True)


def is_scalar(other: Any) -> bool:
    """Whether it is a Python number."""
    return isinstance(other, (int, float))
