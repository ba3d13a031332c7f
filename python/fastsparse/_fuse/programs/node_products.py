"""Moves products from the edges to the rows of an index, which are fewer.

    W x[src]               is  (W x)[src]
    sum by dst of W h      is  W (sum by dst of h)
    sum of g x[src]^T      is  (sum by src of g) x^T

This happens after differentiation, so the gradient of any value can still be asked for.
"""

from __future__ import annotations

import functools

import torch

from ..._ops.message_program import DTYPES
from .expressions import (
    BY_EDGE,
    WHOLE,
    Node,
    constant,
    expand,
    in_order,
    join,
    load,
    number_of,
    outer,
    rewritten,
    where,
)
from .gathered_parts import GatheredParts, Part, Sum, gains
from .linear import Term, added, parts_of, product_of_part, terms_of
from .program import MOST_CACHED, Program
from .schedules import Request, Schedule, Scheduler

_MATRICES, _TABLES, _EDGES, _ROWS, _TOTALS = range(5)
_MOVES = "expand", "sum", "slice", "concat"
# A sum with more terms stays whole. One that reuses its parts could have countless.
_MOST_TERMS = 16


@functools.lru_cache(MOST_CACHED)
def schedule_of(
    program: Program, dtypes: tuple[torch.dtype, ...], few: tuple[int, ...], parted: tuple[Sum, ...]
) -> Schedule:
    """Steps in which each matrix is an operand, and each "outer" a result.

    `few` are the indices that have few rows. Their counts of edges follow the program's operands.
    Any sum that a product reads stays whole, but for those that may be `parted`.
    """
    parts = GatheredParts(program, few, parted)
    mover = _Mover(program, few, parts)
    requests = zip(parts.roots, program.results, dtypes, strict=True)
    return mover.scheduler.schedule(
        [
            mover.result(Request(node, by, reduce, dtype))
            for node, (_, by, reduce), dtype in requests
        ]
    )


def _varying(node: Node) -> tuple[Node, ...]:
    return node.inputs[:1] if node.op == "product" else node.inputs


class _Mover:
    def __init__(self, program: Program, few: tuple[int, ...], parts: GatheredParts) -> None:
        self.scheduler = Scheduler(program._replace(operands=program.operands + few))
        self._parts, self._dtype = parts, program.dtype
        self._counts = {by: load(at, 1) for at, by in enumerate(few, len(program.operands))}
        self._on_edges: dict[Node, Node] = {}
        self._sum = functools.cache(self._new_sum)
        # The values whose sum is finished on the rows, and the number of terms that each has there.
        self._finished_on_rows: dict[Node, int] = {}
        for node in in_order(parts.roots):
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

    def _with_matrix(self, node: Node) -> Node:
        if node.op != "product" or node.inputs[1].op == "load":
            return node
        a, matrix = node.inputs
        return node.with_inputs([a, self._computed(_MATRICES, WHOLE, matrix, WHOLE)])

    def _for_edges(self, root: Node) -> Node:
        """The value, with the products of gathered rows read from tables."""
        done = self._on_edges
        for node in in_order([root]):
            if node.op == "product" and node not in done:
                done[node] = self._product(node)
            elif node not in done:
                done[node] = node.with_inputs(done[each] for each in node.inputs)
        return done[root]

    def _product(self, node: Node) -> Node:
        gathered: dict[tuple[int, tuple[Node, ...]], list[Term]] = {}
        terms = []
        for whole, start, length, own in self._parts.of(node.inputs[0], *node.parameters[:2]):
            for value, is_negative, factors in own:
                term = Term(product_of_part(node, value, start, length), is_negative)
                gathered.setdefault((self._parts.index_of[value], factors), []).append(term)
            if not own:
                on_edges = product_of_part(node, self._on_edges[whole], start, length)
                terms.append(Term(self._with_matrix(on_edges)))
        for (by, factors), own in gathered.items():
            table = self._computed(_TABLES, by, rewritten([added(own)], self._with_matrix)[0], by)
            terms.append(Term(table, factors=tuple(self._on_edges[each] for each in factors)))
        return added(terms)

    def _follows_sum(self, node: Node) -> bool:
        """Whether it is a product that would do better after a sum than before it."""
        if node.op != "product":
            return False
        q, r = node.parameters[:2]
        could_be_first = any(each.gathered for each in self._parts.of(node.inputs[0], q, r))
        return gains(r, q) and (r >= q or not could_be_first)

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
            elif self._parts.index_of[node] == WHOLE:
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
            parts = self._parts.of(node.inputs[side], run, other_run)
            if any(each.gathered for each in parts):
                blocks = [self._block(node, side, each) for each in parts]
                return functools.reduce(lambda a, b: join(a, b, p if side else 1), blocks)
        a, b = map(self._for_edges, node.inputs)
        return self._computed(_EDGES, BY_EDGE, outer(a, b, p, dtype), WHOLE)

    def _block(self, node: Node, side: int, part: Part) -> Node:
        """The total of an "outer" in which a part stands for the input on that side."""
        p, _, dtype = node.parameters
        other = node.inputs[1 - side]

        def paired(own: Node, other: Node) -> Node:
            return outer(other, own, p, dtype) if side else outer(own, other, part.length, dtype)

        if not part.gathered:
            on_edges = paired(self._for_edges(part.value), self._for_edges(other))
            return self._computed(_EDGES, BY_EDGE, on_edges, WHOLE)
        totals = []
        for term in part.gathered:
            by = self._parts.index_of[term.value]
            sums = self._computed(_EDGES, BY_EDGE, self._for_edges(term.scaled(other)), by)
            on_rows = self._widened(paired(self._for_rows(term.value, by), sums))
            totals.append(Term(self._computed(_ROWS, by, on_rows, WHOLE), term.is_negative))
        return added(totals)
