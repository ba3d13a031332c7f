"""The CPU operators of sparse times sparse: first the pattern, then the values on it.

The sum of left[i, k] * right[k, j] * product[i, j] is linear in the values of each matrix.
`spgemm_numeric` is its gradient in the `wanted` one, given the next two in the cycle left, right,
product. So each of its derivatives is the same operator, turned one or two steps further.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .registration.derivatives import (
    Arguments,
    Gradients,
    differentiable,
    needs_derivative,
    primals,
    save,
    total,
)
from .registration.library import fake
from .registration.recording import calls_operators


@calls_operators
def spgemm_symbolic(
    left_rowptr: Tensor, left_col: Tensor, right_rowptr: Tensor, right_col: Tensor, num_cols: int
) -> tuple[Tensor, Tensor]:
    return torch.ops.fastsparse._spgemm_symbolic(
        left_rowptr, left_col, right_rowptr, right_col, num_cols
    )


@fake("_spgemm_symbolic")
def _fake_pattern(left_rowptr: Tensor, left_col: Tensor, *_: object) -> tuple[Tensor, Tensor]:
    nnz = torch.library.get_ctx().new_dynamic_size()
    return left_col.new_empty(left_rowptr.shape), left_col.new_empty(nnz)


class _Values:
    def setup_context(self, ctx: Any, inputs: Arguments, output: Tensor) -> None:
        *indices, ctx.num_cols, ctx.wanted, first, second = inputs
        needs_first, needs_second = needs_derivative(ctx)[-2:]
        save(ctx, *indices, first if needs_second else None, second if needs_first else None)

    def backward(self, ctx: Any, grad: Tensor) -> Gradients:
        *indices, first, second = ctx.saved_tensors
        needs_first, needs_second = ctx.needs_input_grad[-2:]
        of_first = self._turned(ctx, indices, 1, second, grad) if needs_first else None
        of_second = self._turned(ctx, indices, 2, grad, first) if needs_second else None
        return *[None] * 8, of_first, of_second

    def jvp(self, ctx: Any, *tangents: Tensor | None) -> Tensor:
        *indices, first, second = primals(ctx)
        of_first, of_second = tangents[-2:]
        return total(
            None if of_first is None else self._turned(ctx, indices, 0, of_first, second),
            None if of_second is None else self._turned(ctx, indices, 0, first, of_second),
        )

    def _turned(
        self, ctx: Any, indices: list[Any], steps: int, first: Tensor, second: Tensor
    ) -> Tensor:
        args: Arguments = *indices, ctx.num_cols, (ctx.wanted + steps) % 3, first, second
        return spgemm_numeric(*args)


@differentiable("_spgemm_numeric", ["first", "second"], _Values())
def spgemm_numeric(
    left_rowptr: Tensor,
    left_col: Tensor,
    right_rowptr: Tensor,
    right_col: Tensor,
    rowptr: Tensor,
    col: Tensor,
    num_cols: int,
    wanted: int,
    first: Tensor,
    second: Tensor,
) -> Tensor:
    return torch.ops.fastsparse._spgemm_numeric(
        left_rowptr, left_col, right_rowptr, right_col, rowptr, col, num_cols, wanted, first, second
    )


@fake("_spgemm_numeric")
def _fake_values(*args: Any) -> Tensor:
    *indices, _, wanted, first, _ = args
    return first.new_empty(indices[2 * wanted + 1].shape)
