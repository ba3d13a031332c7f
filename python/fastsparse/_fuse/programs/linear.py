"""Identities of linear maps, which bare the parts of a product that could leave the edges."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import NamedTuple

from .expressions import Node, expand, part, product

_SIGNS = {"add": (False, False), "sub": (False, True), "neg": (True,)}  # whether each is negated


class Term(NamedTuple):
    """A value times a sign, and times some numbers of each edge."""

    value: Node
    is_negative: bool = False
    factors: tuple[Node, ...] = ()

    def scaled(self, value: Node) -> Node:
        """Another value times the factors."""
        if not self.factors:
            return value
        return value * expand(functools.reduce(Node.__mul__, self.factors), value.width, 1)


def _as_factor(node: Node) -> Node | None:
    """The one number that all its elements are, if there is one."""
    if node.op == "constant":
        return Node("constant", (), 1, node.parameters)
    return node.inputs[0] if node.op == "expand" and node.inputs[0].width == 1 else None


def parts_of(term: Term) -> list[Term]:
    """The terms that one operation adds up to this one, if it is such an operation."""
    node, is_negative, factors = term
    if node.op in _SIGNS:
        pairs = zip(node.inputs, _SIGNS[node.op], strict=True)
        return [Term(each, is_negative != sign, factors) for each, sign in pairs]
    for value, other in (node.inputs, node.inputs[::-1]) if node.op == "mul" else ():
        if (factor := _as_factor(other)) is not None:
            return [Term(value, is_negative, (*factors, factor))]
    return []


def terms_of(term: Term, opens: Callable[[Node], bool]) -> list[Term]:
    parts = parts_of(term) if opens(term.value) else []
    return [own for each in parts for own in terms_of(each, opens)] or [term]


def added(terms: Iterable[Term]) -> Node:
    first, *others = terms
    total = first.scaled(-first.value if first.is_negative else first.value)
    for term in others:
        value = term.scaled(term.value)
        total = total - value if term.is_negative else total + value
    return total


def product_of_part(node: Node, a: Node, start: int, length: int) -> Node:
    """What `a`, which is that part of each run of a product's input, adds to the product."""
    (_, matrix), (q, r, is_transposed, dtype) = node.inputs, node.parameters
    rows = (q, length, start) if is_transposed else (q * r, length * r, start * r)
    return product(a, part(matrix, *rows), length, is_transposed, dtype)
