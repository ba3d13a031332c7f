"""Products in plain eager mode, for values that need no gradient.

That is the inner loop of most graph networks, and on a small graph each pass through a Python
kernel of the dispatcher costs as much as the product. Nothing that traces, transforms or intercepts
operators gets here; those see the public operators.
"""

from typing import Any

import torch
from torch import Tensor

from .. import _torch_private as private
from .._errors import with_typed_errors
from . import calls
from .transpose import cached_transpose_with_values

_SUM = torch.ops.fastsparse.spmm_sum.default
_REORDERED_SUM = torch.ops.fastsparse._spmm_reordered.default
_EXTREME_VALUES = torch.ops.fastsparse._spmm_extreme_values.default


def applies(value: Tensor | None, x: Tensor) -> bool:
    if not (private.is_plain_eager() and private.is_plain(x) and (x.is_cpu or x.is_cuda)):
        return False
    if value is None:
        return True
    return private.is_plain(value) and not (value.requires_grad and torch.is_grad_enabled())


class EagerSum(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        rowptr: Tensor,
        col: Tensor,
        value: Tensor | None,
        num_cols: int,
        cache: Tensor,
    ) -> Tensor:
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(rowptr, col, value, cache)
        ctx.num_cols = num_cols
        return private.call_below_autograd(_SUM, rowptr, col, value, x)

    @staticmethod
    @with_typed_errors
    def backward(ctx: Any, grad: Tensor | None) -> tuple[Tensor | None, ...]:
        if grad is not None:
            rowptr, col, value, cache = ctx.saved_tensors
            num_cols = ctx.num_cols
            if torch.is_grad_enabled() or not applies(value, grad):
                grad = calls.spmm_transposed(rowptr, col, value, grad, num_cols, cache)
            else:
                transpose = cached_transpose_with_values(rowptr, col, value, num_cols, cache)
                grad = _REORDERED_SUM(*transpose, grad)
        return grad, None, None, None, None, None


@with_typed_errors
def spmm_sum(
    rowptr: Tensor, col: Tensor, value: Tensor | None, x: Tensor, num_cols: int, cache: Tensor
) -> Tensor:
    if x.requires_grad and torch.is_grad_enabled():
        return EagerSum.apply(x, rowptr, col, value, num_cols, cache)
    return private.call_below_autograd(_SUM, rowptr, col, value, x)


@with_typed_errors
def spmm_extremum(
    rowptr: Tensor, col: Tensor, value: Tensor | None, x: Tensor, largest: bool
) -> Tensor:
    if x.requires_grad and torch.is_grad_enabled():
        return calls.spmm_extremum(rowptr, col, value, x, largest)[0]
    return private.call_below_autograd(_EXTREME_VALUES, rowptr, col, value, x, largest)
