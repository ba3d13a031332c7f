"""pyg-lib's products, sampled arithmetic, sort and softmax. They script."""

from __future__ import annotations

import torch
from torch import Tensor

from .._ops.gather import take
from .._runtime.arguments import require_tensor_or_none
from .._scatter.broadcasting import axis_of
from .._scatter.grouping import by_pointers


def grouped_matmul(
    inputs: list[Tensor], others: list[Tensor], biases: list[Tensor] | None = None
) -> list[Tensor]:
    """Each of `inputs` (N_i, K_i) times one of `others` (K_i, M_i), plus one of `biases` (M_i,)."""
    if len(others) != len(inputs):
        raise ValueError(f"there are {len(inputs)} inputs, but {len(others)} matrices")
    products = [x @ others[i] for i, x in enumerate(inputs)]
    if biases is None:
        return products
    if len(biases) != len(inputs):
        raise ValueError(f"there are {len(inputs)} inputs, but {len(biases)} biases")
    return [product + biases[i] for i, product in enumerate(products)]


def segment_matmul(
    inputs: Tensor, ptr: Tensor, other: Tensor, bias: Tensor | None = None
) -> Tensor:
    """Each run of `inputs` (N, K) times its own matrix of `other` (B, K, M), as (N, M).

    `ptr` (B + 1,) delimits the runs, and `bias` is (B, M).
    """
    if inputs.dim() != 2 or other.dim() != 3:
        raise ValueError("inputs must be [N, K], and other must be [B, K, M]")
    require_tensor_or_none(bias, "bias")
    bounds: list[int] = ptr.long().tolist()
    if (
        len(bounds) < 2
        or bounds[0] != 0
        or bounds[-1] != inputs.size(0)
        or bounds != sorted(bounds)
    ):
        raise ValueError(f"ptr must ascend from 0 to {inputs.size(0)}, the number of rows")
    runs = inputs.split([end - bounds[i] for i, end in enumerate(bounds[1:])])
    biases = None if bias is None else list(bias.type_as(inputs).unbind())
    return torch.cat(grouped_matmul(list(runs), list(other.unbind()), biases))


def _sampled(
    left: Tensor, right: Tensor, left_index: Tensor | None, right_index: Tensor | None
) -> tuple[Tensor, Tensor]:
    left = left if left_index is None else take(left, left_index)
    right = right if right_index is None else take(right, right_index)
    if left.shape != right.shape:
        raise ValueError(f"left gives {list(left.shape)}, but right gives {list(right.shape)}")
    return left, right


def sampled_add(
    left: Tensor, right: Tensor, left_index: Tensor | None = None, right_index: Tensor | None = None
) -> Tensor:
    """`left[left_index] + right[right_index]`, as (E, F). Without an index, all rows are taken."""
    left, right = _sampled(left, right, left_index, right_index)
    return left + right


def sampled_sub(
    left: Tensor, right: Tensor, left_index: Tensor | None = None, right_index: Tensor | None = None
) -> Tensor:
    """`left[left_index] - right[right_index]`, as (E, F). Without an index, all rows are taken."""
    left, right = _sampled(left, right, left_index, right_index)
    return left - right


def sampled_mul(
    left: Tensor, right: Tensor, left_index: Tensor | None = None, right_index: Tensor | None = None
) -> Tensor:
    """`left[left_index] * right[right_index]`, as (E, F). Without an index, all rows are taken."""
    left, right = _sampled(left, right, left_index, right_index)
    return left * right


def sampled_div(
    left: Tensor, right: Tensor, left_index: Tensor | None = None, right_index: Tensor | None = None
) -> Tensor:
    """`left[left_index] / right[right_index]`, as (E, F). Without an index, all rows are taken."""
    left, right = _sampled(left, right, left_index, right_index)
    return left / right


def index_sort(inputs: Tensor, max_value: int | None = None) -> tuple[Tensor, Tensor]:
    """The integers (N,) in stable order, and the permutation (N,). `max_value` is only a hint."""
    if inputs.dim() != 1:  # the type is pyg-lib's, which its users catch
        raise RuntimeError(f"inputs has {inputs.dim()} dimensions, but it must have 1")
    values, order = inputs.sort(stable=True)
    return values, order


def softmax_csr(src: Tensor, ptr: Tensor, dim: int = 0) -> Tensor:
    """The softmax of each run that `ptr` (G + 1,) delimits along `dim`, in the shape of `src`."""
    along_dim = ptr.reshape([1] * axis_of(src, dim) + [-1])
    return by_pointers(list(src.shape), along_dim).reduce("softmax", src)


def sampled_op(
    left: Tensor, right: Tensor, left_index: Tensor | None, right_index: Tensor | None, op: str
) -> Tensor:
    """The operator behind the four sampled functions."""
    functions = {"add": sampled_add, "sub": sampled_sub, "mul": sampled_mul, "div": sampled_div}
    if op not in functions:
        raise ValueError(f"op is '{op}', but it must be add, sub, mul or div")
    return functions[op](left, right, left_index, right_index)
