"""Moves products from the edges to the rows of an index, which are fewer.

    W x[src]               is  (W x)[src]
    sum by dst of W h      is  W (sum by dst of h)
    sum of g x[src]^T      is  (sum by src of g) x^T

This happens after differentiation, so the gradient of any value can still be asked for. How a value
is computed depends on its expression alone, since a maximum is compared with it in another program.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import torch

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
from .program import MOST_CACHED, Program, Result, write_out
from .schedules import Request, Schedule, Scheduler

_MATRICES, _TABLES, _EDGES, _ROWS, _TOTALS = range(5)
_MOVES = "expand", "sum", "slice", "concat"
# A sum with more terms stays whole. One that reuses its parts could have countless.
_MOST_TERMS = 16


def _gains(on_rows: int, on_edges: int) -> bool:
    """Whether a product with those widths costs more than moving the second to or from a row."""
    return on_rows >= min(WIDE, on_edges)


class _Analysis:
    """For each expression, the one index that it depends on, or WHOLE for none, or else BY_EDGE."""

    def __init__(self, program: Program, few: tuple[int, ...]) -> None:
        self.accesses = [by if by in (*few, WHOLE) else BY_EDGE for by in program.operands]
        nodes = program.nodes(lowered)
        self.roots = [nodes[result.value] for result in program.results]
        self.whole_sums: set[Node] = set()  # whose terms cancel
        self._indices: dict[Node, int] = {}
        self._num_terms: dict[Node, int] = {}
        for node in in_order(self.roots):
            self.index_of(node)
            self._num_terms[node] = sum(self._num_terms[t.value] for t in parts_of(Term(node))) or 1

    def index_of(self, node: Node) -> int:
        if node not in self._indices:
            own = {self.accesses[node.parameters[0]]} if node.op == "load" else set()
            found = own.union(map(self.index_of, node.inputs)) - {WHOLE}
            self._indices[node] = BY_EDGE if len(found) > 1 else max(found, default=WHOLE)
        return self._indices[node]

    def can_open(self, node: Node) -> bool:
        return self._num_terms.get(node, 1) <= _MOST_TERMS

    def gathered_terms(self, node: Node, on_rows: int, on_edges: int) -> list[Term]:
        """Its terms, if each has one index and a product of those widths should follow them."""

        def opens(each: Node) -> bool:
            is_mixed = self.index_of(each) == BY_EDGE
            return is_mixed and self.can_open(each) and each not in self.whole_sums

        terms = terms_of(Term(node), opens) if _gains(on_rows, on_edges) else []
        return terms if all(self.index_of(term.value) >= 0 for term in terms) else []

    def has_gathered_part(self, node: Node, run: int, on_edges: int) -> bool:
        return bool(self.gathered_terms(node, run, on_edges)) or any(
            self.has_gathered_part(half, length, on_edges)
            for half, length in zip(halves_of(node, run), node.parameters, strict=False)
        )

    @functools.cached_property
    def sums_of_gathers(self) -> list[Node]:
        """The sums of rows by several indices that a product reads."""
        nodes = in_order(self.roots)
        read = {own for each in nodes if each.op in ("product", "outer") for own in each.inputs}
        for node in filter(read.__contains__, reversed(nodes)):
            parts = [term.value for term in parts_of(Term(node))]
            read.update(node.inputs if node.op == "concat" else parts)
        return [
            node
            for node in filter(read.__contains__, nodes)
            if node.op in ("add", "sub") and self.index_of(node) == BY_EDGE
            if self.gathered_terms(node, 1, 1)
        ]


@functools.lru_cache(MOST_CACHED)
def sums_to_check(program: Program, few: tuple[int, ...]) -> Program:
    """It stores each sum that would be taken apart, and after each its two inputs."""
    sums = _Analysis(program, few).sums_of_gathers
    instructions, values = write_out(each for node in sums for each in (node, *node.inputs))
    results = tuple(Result(value, BY_EDGE) for value in values)
    return program._replace(instructions=instructions, results=results)


@functools.lru_cache(MOST_CACHED)
def schedule_of(
    program: Program,
    dtypes: tuple[torch.dtype, ...],
    few: tuple[int, ...],
    cancel: tuple[bool, ...],
) -> Schedule:
    """Steps in which each matrix is an operand, and each "outer" a result.

    `few` are the indices that have few rows. Their counts of edges follow the program's operands.
    `cancel` tells for each of the `sums_to_check` whether it must stay whole.
    """
    analysis = _Analysis(program, few)
    sums = analysis.sums_of_gathers
    analysis.whole_sums = {node for node, is_so in zip(sums, cancel, strict=True) if is_so}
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
        self._finished_on_rows: set[Node] = set()
        for node in in_order(analysis.roots):
            below = node.inputs if node.op in _MOVES else [t.value for t in parts_of(Term(node))]
            is_padded = node.op == "concat" and any(number_of(each) == 0 for each in node.inputs)
            if is_padded or self._follows_sum(node) or not self._finished_on_rows.isdisjoint(below):
                self._finished_on_rows.update([node] if analysis.can_open(node) else [])

    def result(self, request: Request) -> Node:
        node, by, reduce, _ = request
        if by == WHOLE and any(each.op == "outer" for each in in_order([node])):
            stage, over, node = _TOTALS, WHOLE, self._total(node)
        elif by in self._counts and reduce == "sum" and node in self._finished_on_rows:
            stage, over, node = _ROWS, by, self._with_matrices(self._sum(Term(node), by))
        else:
            stage, over, node = _EDGES, BY_EDGE, self._for_edges(node)
        return self.scheduler.add(stage, over, request._replace(node=node), is_shared=False)

    def _computed(self, stage: int, over: int, node: Node, by: int) -> Node:
        return self.scheduler.add(stage, over, Request(node, by, "sum", self._dtype))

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
                varying = node.inputs[:1] if node.op == "product" else node.inputs
                sums = [self._sum(positive._replace(value=own), by) for own in varying]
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
            # A row that no edge reads may hold NaN.
            is_read = expand(self._counts[by], term.value.width, 1)
            rows = where(is_read, self._with_matrices(term.value), 0)
            totals.append(
                Term(self._computed(_ROWS, by, paired(rows, sums), WHOLE), term.is_negative)
            )
        return added(totals)
