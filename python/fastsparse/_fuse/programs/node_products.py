"""Moves products from the edges to the rows of an index, which are fewer.

    W x[src]               is  (W x)[src]
    sum by dst of W h      is  W (sum by dst of h)
    sum of g x[src]^T      is  (sum by src of g) x^T

This happens after differentiation, so the gradient of any value can still be asked for.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import torch

from ..._ops.message_program import DTYPES
from .expressions import (
    BY_EDGE,
    WHOLE,
    WIDE,
    Node,
    constant,
    expand,
    in_order,
    join,
    load,
    lowered,
    number_of,
    outer,
    rewritten,
    where,
)
from .linear import Term, added, halves_of, parts_of, product_of_part, terms_of
from .program import MOST_CACHED, Program
from .schedules import Request, Schedule, Scheduler

_MATRICES, _TABLES, _EDGES, _ROWS, _TOTALS = range(5)
_MOVES = "expand", "sum", "slice", "concat"
# A sum with more terms stays whole. One that reuses its parts could have countless.
_MOST_TERMS = 16


# "add" or "sub", and the operands of its two loads.
Sum = tuple[str, int, int]


def _gains(on_rows: int, on_edges: int) -> bool:
    """Whether a product with those widths costs more than moving the second to or from a row."""
    return on_rows >= min(WIDE, on_edges)


def _varying(node: Node) -> tuple[Node, ...]:
    return node.inputs[:1] if node.op == "product" else node.inputs


def _as_sum(node: Node) -> Sum | None:
    if node.op not in ("add", "sub") or any(each.op != "load" for each in node.inputs):
        return None
    return node.op, node.inputs[0].parameters[0], node.inputs[1].parameters[0]


class _Analysis:
    """For each expression, the one index that it depends on, or WHOLE for none, or else BY_EDGE."""

    def __init__(self, program: Program, few: tuple[int, ...], parted: tuple[Sum, ...]) -> None:
        self.accesses = [by if by in (*few, WHOLE) else BY_EDGE for by in program.operands]
        nodes = program.nodes(lowered)
        self.roots = [nodes[result.value] for result in program.results]
        self._parted = parted
        self._indices: dict[Node, int] = {}
        for node in in_order(self.roots):
            self.index_of(node)

    def index_of(self, node: Node) -> int:
        if node not in self._indices:
            own = {self.accesses[node.parameters[0]]} if node.op == "load" else set()
            found = own.union(map(self.index_of, node.inputs)) - {WHOLE}
            self._indices[node] = BY_EDGE if len(found) > 1 else max(found, default=WHOLE)
        return self._indices[node]

    def gathered_terms(self, node: Node, on_rows: int, on_edges: int) -> list[Term]:
        """Its terms, if each has one index and a product of those widths should follow them."""

        def opens(each: Node) -> bool:
            may_cancel = each.op in ("add", "sub") and _as_sum(each) not in self._parted
            return self.index_of(each) == BY_EDGE and not may_cancel

        terms = terms_of(Term(node), opens) if _gains(on_rows, on_edges) else []
        return terms if all(self.index_of(term.value) >= 0 for term in terms) else []

    def has_gathered_part(self, node: Node, run: int, on_edges: int) -> bool:
        return bool(self.gathered_terms(node, run, on_edges)) or any(
            self.has_gathered_part(half, length, on_edges)
            for half, length in zip(halves_of(node, run), node.parameters, strict=False)
        )


@functools.lru_cache(MOST_CACHED)
def sums_of_two_gathers(program: Program, few: tuple[int, ...]) -> list[Sum]:
    """Those that a product reads, and that could be parted."""
    analysis = _Analysis(program, few, ())
    nodes = in_order(analysis.roots)
    read = {own for each in nodes if each.op in ("product", "outer") for own in each.inputs}
    for node in filter(read.__contains__, reversed(nodes)):
        read.update(node.inputs if node.op == "concat" else (t.value for t in parts_of(Term(node))))
    return [
        own
        for node in filter(read.__contains__, nodes)
        if (own := _as_sum(node)) and analysis.index_of(node) == BY_EDGE
        if min(map(analysis.index_of, node.inputs)) >= 0
    ]


@functools.lru_cache(MOST_CACHED)
def schedule_of(
    program: Program, dtypes: tuple[torch.dtype, ...], few: tuple[int, ...], parted: tuple[Sum, ...]
) -> Schedule:
    """Steps in which each matrix is an operand, and each "outer" a result.

    `few` are the indices that have few rows. Their counts of edges follow the program's operands.
    Any sum that a product reads stays whole, but for those that may be `parted`.
    """
    analysis = _Analysis(program, few, parted)
    mover = _Mover(program, few, analysis)
    requests = zip(analysis.roots, program.results, dtypes, strict=True)
    return mover.scheduler.schedule(
        [
            mover.result(Request(node, by, reduce, dtype))
            for node, (_, by, reduce), dtype in requests
        ]
    )


class _Mover:
    def __init__(self, program: Program, few: tuple[int, ...], analysis: _Analysis) -> None:
        self.scheduler = Scheduler(program._replace(operands=program.operands + few))
        self._analysis, self._dtype = analysis, program.dtype
        self._counts = {by: load(at, 1) for at, by in enumerate(few, len(program.operands))}
        self._on_edges: dict[Node, Node] = {}
        self._sum = functools.cache(self._new_sum)
        # The values whose sum is finished on the rows, and the number of terms that each has there.
        self._finished_on_rows: dict[Node, int] = {}
        for node in in_order(analysis.roots):
            is_padded = node.op == "concat" and any(number_of(each) == 0 for each in node.inputs)
            follows_sum = self._follows_sum(node)
            is_linear = follows_sum or node.op in _MOVES
            below = _varying(node) if is_linear else [term.value for term in parts_of(Term(node))]
            num_terms = sum(self._finished_on_rows.get(each, 1) for each in below)
            is_above = not self._finished_on_rows.keys().isdisjoint(below)
            if (is_padded or follows_sum or is_above) and num_terms <= _MOST_TERMS:
                self._finished_on_rows[node] = num_terms

    def result(self, request: Request) -> Node:
        node, by, reduce, _ = request
        if by == WHOLE and any(each.op == "outer" for each in in_order([node])):
            stage, over, node = _TOTALS, WHOLE, self._total(node)
        elif by in self._counts and reduce == "sum" and node in self._finished_on_rows:
            stage, over, node = _ROWS, by, self._for_rows(self._sum(Term(node), by), by)
        else:
            stage, over, node = _EDGES, BY_EDGE, self._for_edges(node)
        return self.scheduler.add(stage, over, request._replace(node=node), is_shared=False)

    def _computed(self, stage: int, over: int, node: Node, by: int) -> Node:
        return self.scheduler.add(stage, over, Request(node, by, "sum", self._dtype))

    def _for_rows(self, root: Node, by: int) -> Node:
        """Zero in the rows without edges, which may hold NaN."""
        (value,) = rewritten([root], lambda node: self._with_matrix(self._widened(node)))
        return where(expand(self._counts[by], root.width, 1), value, 0)

    def _widened(self, node: Node) -> Node:
        """A sum could overflow float16."""
        if node.op not in ("product", "outer"):
            return node
        parameters = *node.parameters[:-1], DTYPES.index(self._dtype)
        return Node(node.op, node.inputs, node.width, parameters)

    def _with_matrices(self, root: Node) -> Node:
        return rewritten([root], self._with_matrix)[0]

    def _with_matrix(self, node: Node) -> Node:
        if node.op != "product" or node.inputs[1].op == "load":
            return node
        a, matrix = node.inputs
        return node.with_inputs([a, self._computed(_MATRICES, WHOLE, matrix, WHOLE)])

    def _for_edges(self, root: Node) -> Node:
        """The value, with the products of gathered rows read from tables."""
        done = self._on_edges
        # A table that ends up unread costs a product, so only those that are reached are made.
        stack = [root]
        while stack:
            node = stack[-1]
            is_product = node.op == "product" and node not in done
            needed = self._edge_inputs(node) if is_product else node.inputs
            if node not in done and (missing := [each for each in needed if each not in done]):
                stack += missing
                continue
            if is_product:
                done[node] = self._product(node, done.__getitem__)
            elif node not in done:
                done[node] = node.with_inputs(done[each] for each in node.inputs)
            stack.pop()
        return done[root]

    def _pieces(
        self, node: Node, run: int, on_edges: int, start: int = 0
    ) -> list[tuple[Node, int, int]]:
        """The parts of a concatenation that go separate ways, with their starts and lengths."""
        is_one = self._analysis.gathered_terms(node, run, on_edges)
        if is_one or not self._analysis.has_gathered_part(node, run, on_edges):
            return [(node, start, run)]
        (a, b), (p, q) = node.inputs, node.parameters
        return self._pieces(a, p, on_edges, start) + self._pieces(b, q, on_edges, start + p)

    def _edge_inputs(self, node: Node) -> list[Node]:
        q, r = node.parameters[:2]
        found: list[Node] = []
        for piece, _, length in self._pieces(node.inputs[0], q, r):
            terms = self._analysis.gathered_terms(piece, length, r)
            found += [factor for term in terms for factor in term.factors] if terms else [piece]
        return found

    def _product(self, node: Node, for_edges: Callable[[Node], Node]) -> Node:
        q, r = node.parameters[:2]
        tables: dict[tuple[int, tuple[Node, ...]], list[Term]] = {}
        rest = []
        for piece, start, length in self._pieces(node.inputs[0], q, r):
            terms = self._analysis.gathered_terms(piece, length, r)
            for value, is_negative, factors in terms:
                term = Term(product_of_part(node, value, start, length), is_negative)
                tables.setdefault((self._analysis.index_of(value), factors), []).append(term)
            if not terms:
                own = product_of_part(node, for_edges(piece), start, length)
                rest.append(Term(self._with_matrix(own)))
        loads = [
            Term(
                self._computed(_TABLES, by, self._with_matrices(added(terms)), by),
                factors=tuple(map(for_edges, factors)),
            )
            for (by, factors), terms in tables.items()
        ]
        return added(rest + loads)

    def _follows_sum(self, node: Node) -> bool:
        """Whether it is a product that would do better after a sum than before it."""
        if node.op != "product":
            return False
        q, r = node.parameters[:2]
        return _gains(r, q) and (
            r >= q or not self._analysis.has_gathered_part(node.inputs[0], q, r)
        )

    def _new_sum(self, term: Term, by: int) -> Node:
        """Its sum by the index, as an expression over the rows."""
        terms = terms_of(term, self._finished_on_rows.__contains__)
        found, rest = [], []
        for each in terms:
            node, positive = each.value, each._replace(is_negative=False)
            if node in self._finished_on_rows:
                sums = [self._sum(positive._replace(value=own), by) for own in _varying(node)]
                total = node.with_inputs([*sums, *node.inputs[len(sums) :]])
            elif number_of(node) == 0:
                total = node
            elif self._analysis.index_of(node) == WHOLE:
                total = node * expand(self._count(positive, by), node.width, 1)
            else:
                rest.append(each)
                continue
            found.append(Term(total, each.is_negative))
        if rest:
            found.append(Term(self._computed(_EDGES, BY_EDGE, self._for_edges(added(rest)), by)))
        return added(found)

    def _count(self, term: Term, by: int) -> Node:
        if not term.factors:
            return self._counts[by]
        return self._computed(_EDGES, BY_EDGE, self._for_edges(term.scaled(constant(1, 1))), by)

    def _total(self, node: Node) -> Node:
        """A sum of "outer" over all edges, as an expression over what the steps have added up."""
        if node.op != "outer":
            return node.with_inputs(map(self._total, node.inputs))
        p, q, dtype = node.parameters
        for side, run, other_run in (1, q, p), (0, p, q):
            if self._analysis.has_gathered_part(node.inputs[side], run, other_run):
                pieces = self._pieces(node.inputs[side], run, other_run)
                blocks = [self._block(node, side, piece, length) for piece, _, length in pieces]
                return functools.reduce(lambda a, b: join(a, b, p if side else 1), blocks)
        a, b = map(self._for_edges, node.inputs)
        return self._computed(_EDGES, BY_EDGE, outer(a, b, p, dtype), WHOLE)

    def _block(self, node: Node, side: int, piece: Node, length: int) -> Node:
        """The total of an "outer" in which a piece stands for the input on that side."""
        p, q, dtype = node.parameters
        other = node.inputs[1 - side]

        def paired(own: Node, other: Node) -> Node:
            return outer(other, own, p, dtype) if side else outer(own, other, length, dtype)

        terms = self._analysis.gathered_terms(piece, length, p if side else q)
        if not terms:
            on_edges = paired(self._for_edges(piece), self._for_edges(other))
            return self._computed(_EDGES, BY_EDGE, on_edges, WHOLE)
        totals = []
        for term in terms:
            by = self._analysis.index_of(term.value)
            sums = self._computed(_EDGES, BY_EDGE, self._for_edges(term.scaled(other)), by)
            on_rows = self._widened(paired(self._for_rows(term.value, by), sums))
            totals.append(Term(self._computed(_ROWS, by, on_rows, WHOLE), term.is_negative))
        return added(totals)
