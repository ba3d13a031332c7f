"""A sum with a prepared pattern, without the general path. Its fixed cost decides small graphs."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, is_grad_enabled

from .._compat.torch_private import (
    is_unwrapped,
    keeps_graph,
)
from .._errors import raise_if_tagged
from .derivatives import Gradients, is_plain_tensor
from .prepared import spmm_prepared
from .spmm import spmm_transposed
from .transposes import TransposeCache

_Operands = tuple[Tensor, Tensor, Tensor, Tensor | None, TransposeCache]


class _Sum(torch.autograd.Function):
    """For constant values. All but `x` comes in a tuple, which autograd does not look into."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, operands: _Operands) -> Tensor:
        form, rowptr, col, value, ctx.cache = operands
        ctx.save_for_backward(rowptr, col, value)
        ctx.num_cols = x.shape[0]
        return spmm_prepared(form, rowptr, col, None, value, x, False)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Gradients:
        (rowptr, col, value), cache = ctx.saved_tensors, ctx.cache
        if not keeps_graph():
            ctx.cache = None
        if is_grad_enabled() or not is_plain_tensor(grad):
            return spmm_transposed(rowptr, col, value, grad, ctx.num_cols, cache), None
        try:
            return cache.get(rowptr, col, ctx.num_cols).multiply(value, grad, cache.wish), None
        except Exception as error:
            raise_if_tagged(error)
            raise


def quick_product(
    cache: TransposeCache, rowptr: Tensor, col: Tensor, num_cols: int, value: Tensor | None, x: Any
) -> Tensor | None:
    """None unless the pattern is prepared and the call is of the commonest kind."""
    form = cache.reuse.form
    if form is None or not (
        is_plain_tensor(x) and x.is_cpu and x.ndim == 2 and x.shape[0] == num_cols
    ):
        return None
    if value is not None:
        if type(value) is not Tensor or value.dtype is not x.dtype or value.ndim != 1:
            return None
        if value.requires_grad or not is_unwrapped(value):
            return None
    try:
        if is_grad_enabled():
            if not is_unwrapped(x):
                return None
            if x.requires_grad:
                return _Sum.apply(x, (form, rowptr, col, value, cache))
        return spmm_prepared(form, rowptr, col, None, value, x, False)
    except Exception as error:
        raise_if_tagged(error)
        raise
