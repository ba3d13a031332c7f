"""Expressions over the values of one edge. A value is a flat vector of `width` numbers.

The operations are those of csrc/core/problems/message_program.h, "outer", and some that `lowered`
spells in those. They have shorter derivatives than their spellings, or mark a value.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

# How an operand is read or a result is gathered, where that is not by an index.
BY_EDGE = -1
WHOLE = -2

# From this width on, a value fills a cache line.
WIDE = 16

Value: TypeAlias = "Node | float"


class Node:
    """An operation and its inputs. It changes only into a load of its own values."""

    __slots__ = ("inputs", "op", "parameters", "width")

    def __init__(
        self, op: str, inputs: tuple[Node, ...], width: int, parameters: tuple[Any, ...] = ()
    ) -> None:
        self.op = op
        self.inputs = inputs
        self.width = width
        self.parameters = parameters

    def with_inputs(self, inputs: Iterable[Node]) -> Node:
        own = tuple(inputs)
        return self if own == self.inputs else Node(self.op, own, self.width, self.parameters)

    def __add__(self, other: Value) -> Node:
        return elementwise("add", self, other)

    def __sub__(self, other: Value) -> Node:
        return elementwise("sub", self, other)

    def __rsub__(self, other: float) -> Node:
        return elementwise("sub", other, self)

    def __mul__(self, other: Value) -> Node:
        return self if other == 1 else elementwise("mul", self, other)

    def __truediv__(self, other: Value) -> Node:
        return self if other == 1 else elementwise("div", self, other)

    def __rtruediv__(self, other: float) -> Node:
        return elementwise("div", other, self)

    def __neg__(self) -> Node:
        return elementwise("neg", self)


def in_order(roots: Iterable[Node]) -> list[Node]:
    """Each node that the roots need, after its inputs. Derivatives are too deep for recursion."""
    found: dict[Node, None] = {}
    stack = list(roots)[::-1]
    while stack:
        missing = [each for each in stack[-1].inputs if each not in found]
        if missing:
            stack += reversed(missing)
        else:
            found[stack.pop()] = None
    return list(found)


def rewritten(
    roots: Iterable[Node],
    rewrite: Callable[[Node], Node] = lambda node: node,
    replaced: dict[Node, Node] | None = None,
) -> list[Node]:
    """Rewrites each node that is not `replaced`, after its inputs have been."""
    own, new = list(roots), dict(replaced or {})
    for node in in_order(own):
        if node not in new:
            new[node] = rewrite(node.with_inputs(new[each] for each in node.inputs))
    return [new[root] for root in own]


def load(operand: Any, width: int) -> Node:
    return Node("load", (), width, (operand,))


def constant(number: float, width: int) -> Node:
    """Held as text, since programs are compared, and -0.0 equals 0.0 where NaN equals nothing."""
    return Node("constant", (), width, (float(number).hex(),))


def number_of(node: Node) -> float | None:
    return float.fromhex(node.parameters[0]) if node.op == "constant" else None


def elementwise(op: str, *inputs: Value) -> Node:
    width = next(each.width for each in inputs if isinstance(each, Node))
    nodes = tuple(each if isinstance(each, Node) else constant(each, width) for each in inputs)
    return Node(op, nodes, width)


def less(a: Value, b: Value) -> Node:
    return elementwise("less", a, b)


def equal(a: Value, b: Value) -> Node:
    return elementwise("equal", a, b)


def where(condition: Node, a: Value, b: Value) -> Node:
    """`b` where the condition is at most zero, and else `a`."""
    return elementwise("where", condition, a, b)


def leaky(condition: Node, a: Node, slope: float) -> Node:
    """`where(condition, a, a * slope)`, whose derivative is as short."""
    return Node("leaky", (condition, a), a.width, (float(slope).hex(),))


def softplus(a: Node, threshold: float) -> Node:
    """`a` itself above the threshold. Its derivative is one sigmoid."""
    return Node("softplus", (a,), a.width, (float(threshold).hex(),))


def softplus_slope(a: Node, threshold: float) -> Node:
    return elementwise("sigmoid", where(less(threshold, a), math.inf, a))


def silu(a: Node, order: int = 0) -> Node:
    """`a * sigmoid(a)`, or its first derivative."""
    return Node("silu", (a,), a.width, (order,))


def tie(a: Node, extremum: Node, reduce: str) -> Node:
    """`equal`, for a load by an index that gives the "min" or "max" of `a` by that index."""
    return Node("tie", (a, extremum), a.width, (reduce,))


def sign(a: Node) -> Node:
    return less(0, a) - less(a, 0)


def power(a: Node, exponent: float) -> Node:
    if exponent < 0 and -exponent in (0.5, 1, 2, 3, 4):
        return 1 / power(a, -exponent)
    if exponent == 0.5:
        return elementwise("sqrt", a)
    if exponent in (2, 3, 4, 5, 6, 7, 8):
        half = power(a, exponent // 2)
        return half * half * a if exponent % 2 else half * half
    return a if exponent == 1 else elementwise("pow", a, exponent)


def expand(a: Node, count: int, inner: int) -> Node:
    """`a` as (n, inner) becomes (n, count, inner)."""
    if count == 1:
        return a
    if a.op == "constant":
        return Node("constant", (), a.width * count, a.parameters)
    if a.op == "expand" and inner == a.parameters[0] * a.parameters[1]:
        return expand(a.inputs[0], count * a.parameters[0], a.parameters[1])
    return Node("expand", (a,), a.width * count, (count, inner))


def add_up(a: Node, count: int, inner: int) -> Node:
    """`a` as (n, count, inner) becomes (n, inner)."""
    return a if count == 1 else Node("sum", (a,), a.width // count, (count, inner))


def part(a: Node, run: int, length: int, start: int) -> Node:
    """`a` as (n, run) becomes (n, length), from element `start` of each run on."""
    return (
        a if length == run else Node("slice", (a,), a.width // run * length, (run, length, start))
    )


def join(a: Node, b: Node, num_runs: int) -> Node:
    """Concatenates `a` and `b` as (num_runs, -) along their last axis."""
    return Node("concat", (a, b), a.width + b.width, (a.width // num_runs, b.width // num_runs))


def product(a: Node, matrix: Node, q: int, is_transposed: bool, dtype: int) -> Node:
    """`a` as (n, q) times a matrix that all edges share, which is (q, r), or (r, q) if transposed.

    `dtype` is the number in DTYPES of the type in which a GPU multiplies.
    """
    r = matrix.width // q
    return Node("product", (a, matrix), a.width // q * r, (q, r, is_transposed, dtype))


def outer(a: Node, b: Node, p: int, dtype: int) -> Node:
    """`a` as (n, p), transposed, times `b` as (n, q). It is only ever added up over all edges."""
    q = b.width // (a.width // p)
    return Node("outer", (a, b), p * q, (p, q, dtype))


def lowered(node: Node) -> Node:
    """The node in operations that the kernel has."""
    match node.op, node.inputs:
        case "detach" | "intermediate", (a,):
            return a
        case "tie", (a, extremum):
            return equal(a, extremum)
        case "leaky", (condition, a):
            return where(condition, a, a * float.fromhex(node.parameters[0]))
        case "silu", (a,):
            s = elementwise("sigmoid", a)
            return a * s if node.parameters[0] == 0 else s + a * s * (1 - s)
        case "softplus", (a,):
            is_linear = less(float.fromhex(node.parameters[0]), a)
            return where(is_linear, a, elementwise("log1p", elementwise("exp", a)))
    return node
