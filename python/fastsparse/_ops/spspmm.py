"""The CPU operators of sparse times sparse, with their fake kernels and derivatives.

The sum of left[i, k] * right[k, j] * product[i, j] is linear in the values of each matrix.
`_product_values` is its gradient in one of them, given the next two in the cycle left, right,
product. So each of its derivatives is the same operator, turned one or two steps further.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._errors import with_typed_errors
from .derivatives import Derivative, differentiable
from .library import fake


@with_typed_errors
def product_pattern(
    left_rowptr: Tensor, left_col: Tensor, right_rowptr: Tensor, right_col: Tensor, num_cols: int
) -> tuple[Tensor, Tensor]:
    return torch.ops.fastsparse._product_pattern(
        left_rowptr, left_col, right_rowptr, right_col, num_cols
    )


@with_typed_errors
def product_values(indices: list[Tensor], num_cols: int, left: Tensor, right: Tensor) -> Tensor:
    """`indices` holds rowptr and col of the left matrix, the right one and their product."""
    left_rowptr, left_col, right_rowptr, right_col, rowptr, col = indices
    return torch.ops.fastsparse._product_values(
        left_rowptr, left_col, right_rowptr, right_col, rowptr, col, num_cols, 2, left, right
    )


class _Patterns(NamedTuple):
    left_rowptr: Tensor
    left_col: Tensor
    right_rowptr: Tensor
    right_col: Tensor
    rowptr: Tensor
    col: Tensor
    num_cols: int


@fake("_product_pattern")
def _fake_pattern(left_rowptr: Tensor, left_col: Tensor, *_: object) -> tuple[Tensor, Tensor]:
    nnz = torch.library.get_ctx().new_dynamic_size()
    return left_col.new_empty(left_rowptr.shape), left_col.new_empty(nnz)


@fake("_product_values")
def _fake_values(*args: Any) -> Tensor:
    *indices, _, wanted, first, _ = args
    return first.new_empty(indices[2 * wanted + 1].shape)


def _first(grad: Tensor, patterns: _Patterns, wanted: int, second: Tensor) -> Tensor:
    return torch.ops.fastsparse._product_values(*patterns, (wanted + 1) % 3, second, grad)


def _second(grad: Tensor, patterns: _Patterns, wanted: int, first: Tensor) -> Tensor:
    return torch.ops.fastsparse._product_values(*patterns, (wanted + 2) % 3, grad, first)


differentiable("_product_values", {"first": Derivative(_first), "second": Derivative(_second)})
