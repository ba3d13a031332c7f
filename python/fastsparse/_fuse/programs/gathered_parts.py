"""Finds the parts of a product's input that are rows of one index, and so need no edges."""

from __future__ import annotations

import functools
from typing import NamedTuple

from .expressions import BY_EDGE, WHOLE, WIDE, Node, in_order, lowered
from .linear import Term, parts_of, terms_of
from .program import MOST_CACHED, Program

# "add" or "sub", and the operands of its two loads.
Sum = tuple[str, int, int]


class Part(NamedTuple):
    """Of each run of a concatenation."""

    value: Node
    start: int
    length: int
    gathered: list[Term]  # which add up to the value, or none if it stays on the edges


def gains(on_rows: int, on_edges: int) -> bool:
    """Whether a product with those widths costs more than moving the second to or from a row."""
    return on_rows >= min(WIDE, on_edges)


def _as_sum(node: Node) -> Sum | None:
    if node.op not in ("add", "sub") or any(each.op != "load" for each in node.inputs):
        return None
    return node.op, node.inputs[0].parameters[0], node.inputs[1].parameters[0]


class GatheredParts:
    """`few` are the indices with few rows. A sum could cancel, so only the `parted` come apart."""

    def __init__(self, program: Program, few: tuple[int, ...], parted: tuple[Sum, ...]) -> None:
        nodes = program.nodes(lowered)
        self.roots = [nodes[result.value] for result in program.results]
        self._parted = parted
        # For each value, the one index that it depends on, or WHOLE for none, or else BY_EDGE.
        self.index_of: dict[Node, int] = {}
        for node in in_order(self.roots):
            found = {self.index_of[each] for each in node.inputs} - {WHOLE}
            if node.op == "load":
                by = program.operands[node.parameters[0]]
                found = {by if by in (*few, WHOLE) else BY_EDGE}
            self.index_of[node] = BY_EDGE if len(found) > 1 else max(found, default=WHOLE)

    def of(self, node: Node, run: int, other_width: int, start: int = 0) -> list[Part]:
        """For a product between runs of this value and rows of the other width."""
        terms = terms_of(Term(node), self._opens) if gains(run, other_width) else []
        if terms and all(self.index_of[term.value] >= 0 for term in terms):
            return [Part(node, start, run, terms)]
        if node.op == "concat" and sum(node.parameters) == run:
            (a, b), (p, q) = node.inputs, node.parameters
            parts = self.of(a, p, other_width, start) + self.of(b, q, other_width, start + p)
            if any(each.gathered for each in parts):
                return parts
        return [Part(node, start, run, [])]

    def _opens(self, node: Node) -> bool:
        may_cancel = node.op in ("add", "sub") and _as_sum(node) not in self._parted
        return self.index_of[node] == BY_EDGE and not may_cancel


@functools.lru_cache(MOST_CACHED)
def sums_of_two_gathers(program: Program, few: tuple[int, ...]) -> list[Sum]:
    """Those that a product reads, and that could be parted."""
    parts = GatheredParts(program, few, ())
    nodes, index_of = in_order(parts.roots), parts.index_of
    read = {own for each in nodes if each.op in ("product", "outer") for own in each.inputs}
    for node in filter(read.__contains__, reversed(nodes)):
        read.update(node.inputs if node.op == "concat" else (t.value for t in parts_of(Term(node))))
    return [
        own
        for node in filter(read.__contains__, nodes)
        if (own := _as_sum(node)) and index_of[node] == BY_EDGE
        if all(index_of[each] >= 0 for each in node.inputs)
    ]
