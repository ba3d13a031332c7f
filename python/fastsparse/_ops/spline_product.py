"""Multiplies each edge's features by a few of many matrices, in bounded memory.

The sum of basis[e, s] * x[e, i] * weight[weight_index[e, s], i, o] * y[e, o] is linear in each of
its four operands. `spline_product` is given three, and returns the gradient in the one that is
None. So each of its derivatives is the same operator, with another operand left out.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .registration.derivatives import Arguments, Gradients, differentiable, primals, save, total
from .registration.library import fake, python_operator
from .spline_tiles import Tiles, blocks

_OPERANDS = ("x", "weight", "basis", "y")


def _shapes(
    weight_index: Tensor, num_matrices: int, operands: Sequence[Tensor | None]
) -> list[tuple[int, ...]]:
    """The shapes of all four operands, which those that are given must have."""
    x, weight, _, y = operands
    if sum(operand is None for operand in operands) != 1:
        raise ValueError(f"fastsparse::_spline_product: exactly one of {_OPERANDS} must be None")
    if weight is not None:
        num_in, num_out = weight.shape[-2:]
    else:
        assert x is not None
        assert y is not None
        num_in, num_out = x.size(-1), y.size(-1)
    num_edges, support = weight_index.shape
    shapes: list[tuple[int, ...]] = [
        (num_edges, num_in),
        (num_matrices, num_in, num_out),
        (num_edges, support),
        (num_edges, num_out),
    ]
    for name, operand, shape in zip(_OPERANDS, operands, shapes, strict=True):
        if operand is not None and operand.shape != shape:
            raise ValueError(
                f"fastsparse::_spline_product: {name} has shape {list(operand.shape)}, "
                f"but the other arguments call for {list(shape)}"
            )
    return shapes


def _left_out(operands: Sequence[Tensor | None]) -> int:
    return [operand is None for operand in operands].index(True)


def _empty_result(weight_index: Tensor, num_matrices: int, *operands: Tensor | None) -> Tensor:
    shapes = _shapes(weight_index, num_matrices, operands)
    given = next(operand for operand in operands if operand is not None)
    return given.new_empty(shapes[_left_out(operands)])


def _bmm(a: Tensor, b: Tensor) -> Tensor:
    """With `out`, which keeps autocast from changing the dtype."""
    return torch.bmm(a, b, out=a.new_empty(a.size(0), a.size(1), b.size(2)))


def _times_matrices(tiles: Tiles, per_edge: Tensor, weight: Tensor) -> Tensor:
    return _bmm(tiles.spread(per_edge), tiles.matrices(weight))


@python_operator(
    "_spline_product(Tensor weight_index, SymInt num_matrices, Tensor? x, Tensor? weight,"
    " Tensor? basis, Tensor? y) -> Tensor"
)
def _kernel(weight_index: Tensor, num_matrices: int, *operands: Any) -> Tensor:
    out = _empty_result(weight_index, num_matrices, *operands)
    num_in, num_out = _shapes(weight_index, num_matrices, operands)[1][1:]
    if 0 in (weight_index.numel(), num_in, num_out):
        return out.zero_()
    x, weight, basis, y = operands
    if weight is None:
        out.zero_()
    else:
        weight = (weight.mT if x is None else weight).contiguous()
    for edges, tiles in blocks(weight_index, num_matrices, num_in, num_out):
        if weight is None:
            outer_products = _bmm(tiles.spread(x[edges], basis[edges]).mT, tiles.spread(y[edges]))
            out += tiles.sum_by_matrix(outer_products)
        elif basis is None:
            out[edges] = tiles.dot_by_term(_times_matrices(tiles, x[edges], weight), y[edges])
        else:
            given = y if x is None else x
            products = _times_matrices(tiles, given[edges], weight)
            out[edges] = tiles.sum_by_edge(products, basis[edges])
    return out


fake("_spline_product")(_empty_result)


def _replaced(operands: Sequence[Tensor | None], position: int, new: Tensor | None) -> list[Any]:
    return [*operands[:position], new, *operands[position + 1 :]]


class _Product:
    def setup_context(self, ctx: Any, inputs: Arguments, output: Tensor) -> None:
        weight_index, ctx.num_matrices, *operands = inputs
        save(ctx, weight_index, *operands)

    def backward(self, ctx: Any, grad: Tensor) -> Gradients:
        weight_index, *operands = ctx.saved_tensors
        all_four = _replaced(operands, _left_out(operands), grad)
        gradients = [
            spline_product(weight_index, ctx.num_matrices, *_replaced(all_four, position, None))
            if is_needed
            else None
            for position, is_needed in enumerate(ctx.needs_input_grad[2:])
        ]
        return None, None, *gradients

    def jvp(self, ctx: Any, *tangents: Tensor | None) -> Tensor:
        weight_index, *operands = primals(ctx)
        terms = [
            spline_product(weight_index, ctx.num_matrices, *_replaced(operands, position, tangent))
            for position, tangent in enumerate(tangents[2:])
            if tangent is not None
        ]
        return total(*terms)


@differentiable("_spline_product", _OPERANDS, _Product())
def spline_product(
    weight_index: Tensor,
    num_matrices: int,
    x: Tensor | None,
    weight: Tensor | None,
    basis: Tensor | None,
    y: Tensor | None,
) -> Tensor:
    return torch.ops.fastsparse._spline_product(weight_index, num_matrices, x, weight, basis, y)
