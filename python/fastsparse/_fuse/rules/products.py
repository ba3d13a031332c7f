"""Linear layers, and other products with a matrix."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..._ops.message_program import DTYPES
from ..._runtime.torch_private import example_of
from .. import sizes
from ..checks import require, require_dense, require_kernels, static
from ..message import Broadcast, Message, is_row_major
from ..programs.expressions import BY_EDGE, WHOLE, Node, less, load, product, where
from ..programs.operands import Operand
from .elementwise import floating
from .features import total
from .table import rule
from .views import view_of

_SHAPES = "the shapes differ"


def _dtype_of(x: Any, *parameters: Tensor) -> torch.dtype:
    """That in which torch would multiply."""
    dtypes = {each.dtype for each in (x, *parameters)}
    require(dtypes <= set(DTYPES), "the features are not floating numbers")
    require(all(each.device == x.device for each in parameters), "the operands' devices differ")
    if torch.is_autocast_enabled(x.device.type) and torch.float64 not in dtypes:
        return torch.get_autocast_dtype(x.device.type)
    require(len(dtypes) == 1, "the dtypes differ")
    return x.dtype


def _product(x: Any, matrix: Any, is_transposed: bool, bias: Any = None) -> Message:
    """A tensor `x` starts a message. Its caller knows that it has a row for each edge."""
    parameters = [each for each in (matrix, bias) if each is not None]
    for each in parameters if isinstance(x, Message) else [x, *parameters]:
        require_dense(each)
    require(matrix.dim() == 2 and len(x.shape) > 1, _SHAPES)
    q, r = (static([size])[0] for size in matrix.shape[:: -1 if is_transposed else 1])
    require(x.shape[-1] == q and (bias is None or bias.shape == (r,)), _SHAPES)
    require(min(q, r) <= sizes.WIDEST_PRODUCT, "the product is too wide to compute twice")
    dtype = _dtype_of(x, *parameters)
    if not isinstance(x, Message):
        elements = example_of(math.prod(x.shape[:-1])) * max(q, r)
        least = sizes.LEAST_ELEMENTS_ON_A_GPU if x.is_cuda else sizes.LEAST_ELEMENTS_OF_A_PRODUCT
        require(elements >= least and is_row_major(x), "")
        require_kernels(x)
        operand = Operand.snapshot(x, 0, BY_EDGE)
        if matrix.requires_grad and not x.requires_grad and x.dtype == dtype:
            operand.saved_by_torch = x
        x = Message.read(operand, x.size(0))
    require(x.axis < x.rank - 1 and r > 0, "it works along the edges")
    weights = matrix.to(dtype, copy=True, memory_format=torch.contiguous_format)
    read = load(Operand(weights, None, WHOLE), q * r)
    node = product(x.node, read, q, is_transposed, DTYPES.index(dtype))
    out = Message(node, (*x.features[:-1], r), x.axis, dtype, [x, weights])
    out.has_products = True
    return out if bias is None else Broadcast(out, bias.to(dtype)).apply(Node.__add__)


@rule(functional.linear, on_tensors=True)
def _linear(x: Any, weight: Any, bias: Any = None) -> Message:
    return _product(x, weight, True, bias)


@rule(torch.matmul, Tensor.matmul, Tensor.__matmul__)
def _matmul(x: Any, other: Any) -> Message:
    if isinstance(other, Tensor) and other.dim() in (1, 2) and isinstance(x, Message):
        if other.dim() == 2:
            return _product(x, other, False)
        out = _product(x, other.unsqueeze(1), False)
        return Message(out.node, out.features[:-1], out.axis, out.dtype, [out])
    return _bmm(x, other)


@rule(torch.mm, Tensor.mm)
def _mm(x: Any, mat2: Any) -> Message:
    require(len(x.shape) == 2 and isinstance(x, Message), _SHAPES)
    return _product(x, mat2, False)


@rule(torch.bmm, Tensor.bmm)
def _bmm(x: Any, mat2: Any) -> Message:
    """A matrix of each edge times another, in elementwise steps."""
    require(isinstance(mat2, Message), "each edge's matrix is stored already")
    require(len(x.shape) == len(mat2.shape) == 3, _SHAPES)
    require((x.shape[0], x.shape[2]) == tuple(mat2.shape[:2]), _SHAPES)
    require(all(getattr(each, "axis", 0) == 0 for each in (x, mat2)), "it works along the edges")
    require(x.dtype == mat2.dtype == _dtype_of(x), "the dtypes differ")
    a, b = (
        view_of(torch.unsqueeze, each, dim) if isinstance(each, Message) else each.unsqueeze(dim)
        for each, dim in ((x, 3), (mat2, 1))
    )
    return total(floating(Node.__mul__, a, b), 2, False)


@rule("prelu")
def _prelu(x: Message, weight: Any) -> Message:
    """Autocast treats it as a product."""
    require(isinstance(x, Message) and isinstance(weight, Tensor), "the slope is a message")
    is_by_channel = x.rank > 1 and x.axis != 1 and weight.numel() == x.shape[1]
    require(weight.dim() <= 1 and (weight.numel() == 1 or is_by_channel), _SHAPES)
    dtype = _dtype_of(x, weight)
    slopes = weight.to(dtype).view(-1, *[1] * (x.rank - 2))
    return Broadcast(x, slopes).apply(lambda a, slope: where(less(0, a), a, a * slope), dtype)
