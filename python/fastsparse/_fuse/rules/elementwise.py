"""Arithmetic, comparisons and activations, with torch's values at NaN and gradients at kinks."""

import functools
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..._messages.dropout import dropout_mask
from ..._ops.message_program import DTYPES
from ..checks import require
from ..message import Broadcast, Message, is_row_major
from ..programs.expressions import (
    Node,
    elementwise,
    equal,
    leaky,
    less,
    power,
    sign,
    silu,
    softplus,
    where,
)
from .table import IN_PLACE, rule

Formula = Callable[..., Node]

_UNROUNDED = "the result depends on the rounding to 16 bits"


def widened(message: Message) -> Message:
    """For the functions that CUDA's autocast runs in float32."""
    if message.device.type == "cuda" and torch.is_autocast_enabled("cuda"):
        return convert(message, torch.promote_types(message.dtype, torch.float32))
    return message


def floating(formula: Formula, *operands: Any) -> Message:
    broadcast = Broadcast(*operands)
    require(broadcast.dtype in DTYPES, "the result is not a floating number")
    return broadcast.apply(formula)


def _number(value: Any) -> float:
    require(isinstance(value, (int, float)), "an option is not a number")
    return float(value)


def _require_rounded(*operands: Any) -> None:
    require(not any(getattr(each, "is_unrounded", False) for each in operands), _UNROUNDED)


def _op(name: str) -> Formula:
    return functools.partial(elementwise, name)


_exp, _expm1, _log, _log1p = map(_op, ("exp", "expm1", "log", "log1p"))
_tanh, _sigmoid = _op("tanh"), _op("sigmoid")


def _softplus(x: Node, beta: float = 1, threshold: float = 20) -> Node:
    return softplus(x * beta, threshold) / beta


def _elu(x: Node, alpha: float, rate: float = 1) -> Node:
    return where(x, x, _expm1(where(x, 0, x * rate)) * alpha)


def _hardtanh(x: Node, low: float, high: float) -> Node:
    at_most_high = where(elementwise("less_equal", high, x), high, x)
    return where(elementwise("less_equal", x, low), low, at_most_high)


_UNARY: dict[Any, Formula] = {
    **{name: _op(name) for name in ("neg", "abs", "sqrt", "sin", "cos", "tanh", "sigmoid", "erf")},
    "relu": lambda x: where(x, x, 0),
    "relu6": lambda x: _hardtanh(x, 0, 6),
    "silu": silu,
    "mish": lambda x: x * _tanh(_softplus(x)),
    "selu": lambda x: _elu(x, 1.6732632423543772) * 1.0507009873554805,
    "logsigmoid": lambda x: -_softplus(-x, 1, 40),
    torch.special.expit: _sigmoid,
}
_WIDENED_UNARY: dict[Any, Formula] = {
    "square": lambda x: x * x,
    "exp": _exp,
    "expm1": _expm1,
    "log": _log,
    "log1p": _log1p,
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: power(x, -0.5),
}
_BINARY: dict[Any, Formula] = {
    **{name: _op(name) for name in ("mul", "minimum", "maximum")},
    "multiply": _op("mul"),
    "true_divide": _op("div"),
}
_COMPARISONS: dict[str, Formula] = {
    "lt": less,
    "le": _op("less_equal"),
    "gt": lambda a, b: less(b, a),
    "ge": lambda a, b: elementwise("less_equal", b, a),
    "eq": equal,
    "ne": lambda a, b: 1 - equal(a, b),
}
_LOGICAL: dict[str, Formula] = {
    "not": lambda a: 1 - a,
    "and": _op("minimum"),
    "or": _op("maximum"),
}


def _unary(formula: Formula, widens: bool, x: Message, *, inplace: bool = False) -> Message:
    return floating(formula, widened(x) if widens else x)


def _binary(formula: Formula, x: Any, other: Any) -> Message:
    return floating(formula, x, other)


def _compare(formula: Formula, x: Any, other: Any) -> Message:
    dtype = (x if isinstance(x, Message) else other).dtype
    require(dtype in DTYPES and getattr(other, "dtype", dtype) == x.dtype, "the dtypes differ")
    is_exact = dtype.itemsize > 2 or (isinstance(other, (int, float)) and other in (0, 1, -1))
    require(is_exact, _UNROUNDED)
    _require_rounded(x, other)
    return Broadcast(x, other).apply(formula, torch.bool)


def _logical(formula: Formula, *operands: Any) -> Message:
    broadcast = Broadcast(*operands)
    require(broadcast.dtype == torch.bool, "the operands are not bool")
    return broadcast.apply(formula)


for _name, _formula in (_UNARY | _WIDENED_UNARY).items():
    rule(_name)(functools.partial(_unary, _formula, _name in _WIDENED_UNARY))
for _name, _formula in _BINARY.items():
    rule(_name)(functools.partial(_binary, _formula))
for _name, _formula in _COMPARISONS.items():
    rule(_name, getattr(Tensor, f"__{_name}__"))(functools.partial(_compare, _formula))
for _name, _formula in _LOGICAL.items():
    _operator = getattr(Tensor, "__invert__" if _name == "not" else f"__{_name}__")
    rule(f"logical_{_name}", f"bitwise_{_name}", _operator)(functools.partial(_logical, _formula))


@rule("add")
def add(x: Any, other: Any, *, alpha: Any = 1) -> Message:
    return floating(lambda a, b: a + b * _number(alpha), x, other)


@rule("sub", "subtract")
def sub(x: Any, other: Any, *, alpha: Any = 1) -> Message:
    require(
        torch.bool not in (getattr(each, "dtype", None) for each in (x, other)), "a bool operand"
    )
    return floating(lambda a, b: a - b * _number(alpha), x, other)


@rule("rsub", Tensor.__rsub__)
def _rsub(x: Any, other: Any) -> Message:
    return sub(other, x)


@rule("div", "divide")
def div(x: Any, other: Any, *, rounding_mode: str | None = None) -> Message:
    require(rounding_mode is None, "the quotient is rounded")
    return floating(Node.__truediv__, x, other)


@rule(Tensor.__rtruediv__)
def _rdiv(x: Message, other: Any) -> Message:
    return div(other, widened(x))


@rule("pow", Tensor.__pow__, Tensor.__ipow__)
def _pow(x: Any, exponent: Any) -> Message:
    x, exponent = (widened(each) if isinstance(each, Message) else each for each in (x, exponent))
    if not isinstance(exponent, (int, float)):
        return floating(_op("pow"), x, exponent)
    require(exponent != 0, "the exponent is 0")
    return floating(lambda a: power(a, exponent), x)


IN_PLACE.add(Tensor.__ipow__)


@rule("addcmul")
def _addcmul(x: Any, tensor1: Any, tensor2: Any, *, value: Any = 1) -> Message:
    return floating(lambda a, b, c: a + b * c * _number(value), x, tensor1, tensor2)


@rule("sign")
def _sign(x: Message) -> Message:
    require(not x.requires_grad, "its input has a gradient; detach it")
    _require_rounded(x)
    return floating(sign, x)


@rule("floor")
def _floor(x: Message) -> Message:
    require(not x.requires_grad, "its input has a gradient; detach it")
    _require_rounded(x)
    return floating(_op("floor"), x)


@functools.cache
def _has_gradient_at_bounds() -> bool:
    """Releases of torch differ. A new thread is free of the caller's modes."""

    def ask() -> bool:
        zero = torch.zeros((), device="cpu", requires_grad=True)
        return bool(torch.autograd.grad(zero.clamp(min=0), zero)[0])

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(ask).result()


@rule("clamp", "clip")
def clamp(x: Message, min: Any = None, max: Any = None) -> Message:
    def formula(a: Node) -> Node:
        is_past = less if _has_gradient_at_bounds() else _op("less_equal")
        a = a if min is None else where(is_past(a, min), min, a)
        return a if max is None else where(is_past(max, a), max, a)

    bounds = [_number(bound) for bound in (min, max) if bound is not None]
    require(bool(bounds) and not any(map(math.isnan, bounds)), "the bounds are no numbers")
    return floating(formula, x)


rule("clamp_min")(lambda x, min: clamp(x, min=min))
rule("clamp_max")(lambda x, max: clamp(x, max=max))


@rule(torch.where)
def select(condition: Any, x: Any, other: Any) -> Message:
    require(getattr(condition, "dtype", None) == torch.bool, "the condition is not bool")
    return floating(where, condition, x, other)


rule(Tensor.where)(lambda x, condition, other: select(condition, x, other))


@rule("masked_fill")
def _masked_fill(x: Any, mask: Any, value: Any) -> Message:
    require(x.dtype in DTYPES, "the result is not a floating number")
    return select(mask, _number(value), x)


@rule("leaky_relu")
def _leaky_relu(x: Message, negative_slope: Any = 0.01, *, inplace: bool = False) -> Message:
    return floating(lambda a: leaky(a, a, _number(negative_slope)), x)


@rule("elu")
def _elu_rule(x: Message, alpha: Any = 1.0, *, inplace: bool = False) -> Message:
    return floating(lambda a: _elu(a, _number(alpha)), x)


@rule("hardtanh")
def _hardtanh_rule(
    x: Message, min_val: Any = -1, max_val: Any = 1, *, inplace: bool = False
) -> Message:
    require(_number(min_val) <= _number(max_val), "the bounds are not in order")
    return floating(lambda a: _hardtanh(a, min_val, max_val), x)


@rule("softplus")
def _softplus_rule(x: Message, beta: Any = 1, threshold: Any = 20) -> Message:
    return floating(lambda a: _softplus(a, _number(beta), _number(threshold)), widened(x))


@rule("gelu")
def _gelu(x: Message, *, approximate: str = "none") -> Message:
    def formula(a: Node) -> Node:
        if approximate == "none":
            return a * 0.5 * (elementwise("erf", a * math.sqrt(0.5)) + 1)
        return a * 0.5 * (_tanh((a + a * a * a * 0.044715) * math.sqrt(2 / math.pi)) + 1)

    require(approximate in ("none", "tanh"), "an unknown approximation")
    return floating(formula, x)


@rule(functional.dropout)
def _dropout(x: Message, p: Any = 0.5, training: bool = True, *, inplace: bool = False) -> Message:
    require(0 <= _number(p) < 1 and x.dtype in DTYPES, "p is out of range")
    if p == 0 or not training:
        return x
    require(is_row_major(x), "an operand is transposed")
    require(not inplace or x.device.type == "cpu", "an in-place mask is drawn differently")
    mask = dropout_mask(x.shape, p, x.dtype, x.device)
    return floating(lambda a, kept: a * (kept * (1 / (1 - p))), x, mask)


@rule("clone")
def _clone(x: Message) -> Message:
    return Message(x.node, x.features, x.axis, x.dtype, [x])


def convert(x: Message, dtype: torch.dtype) -> Message:
    """Only to a dtype that holds the same values."""
    if dtype == x.dtype:
        return x
    is_exact = dtype in DTYPES and torch.promote_types(x.dtype, dtype) == dtype
    require(is_exact and (dtype == torch.float64) == x.float64, "the conversion rounds")
    return Message(x.node, x.features, x.axis, dtype, [x])


def _cast(x: Message, dtype: torch.dtype) -> Message:
    if dtype != x.dtype and not torch.is_autocast_enabled(x.device.type):
        _require_rounded(x)
    return convert(x, dtype)


@rule(Tensor.to, Tensor.type_as)
def _to(x: Any, other: Any = None, *, dtype: Any = None, device: Any = None) -> Any:
    if not isinstance(x, Message):
        return x.to(other.like())
    if isinstance(other, (Tensor, Message)):
        dtype, device = other.dtype, other.device
    elif other is not None:
        dtype, device = (other, device) if isinstance(other, torch.dtype) else (dtype, other)
    require(device is None or torch.device(device) == x.device, "it moves to another device")
    return _cast(x, dtype or x.dtype)


rule(Tensor.float)(lambda x: _cast(x, torch.float32))
rule(Tensor.double)(lambda x: _cast(x, torch.float64))
