"""A sum with a prepared pattern, without the general path. Its fixed cost decides small graphs."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, is_grad_enabled

from .._runtime.errors import raise_if_tagged
from .._runtime.torch_private import is_plain_tensor, is_unwrapped, keeps_graph, version_of
from .prepared import spmm_prepared
from .registration.derivatives import Gradients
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
    cache: TransposeCache | None, rowptr: Tensor | None, col: Tensor, value: Tensor | None, x: Any
) -> Tensor | None:
    """None unless the call is of the commonest kind. The operator checks shapes and devices."""
    if cache is None or rowptr is None or (form := cache.reuse.form) is None:
        return None
    if not is_plain_tensor(x) or cache.versions != (version_of(rowptr), version_of(col)):
        return None
    if value is not None and (type(value) is not Tensor or value.dtype is not x.dtype):
        return None
    try:
        if is_grad_enabled():
            if not is_unwrapped(x):
                return None
            if value is not None and (value.requires_grad or not is_unwrapped(value)):
                return None
            if x.requires_grad:
                is_matrix = x.ndim == 2
                return _Sum.apply(x, (form, rowptr, col, value, cache)) if is_matrix else None
        return spmm_prepared(form, rowptr, col, None, value, x, False)
    except (IndexError, ValueError, RuntimeError):
        return None  # the general path meets the same error, and words it
