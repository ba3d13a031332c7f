"""Moves slices down to the products, so that a program computes only the columns that it uses."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from .expressions import Node, expand, in_order, join, part, product
from .program import MOST_CACHED, Program, write_out

Slice = tuple[int, int, int] | None  # the run, length and start that `part` takes; None for all

_NOT_ELEMENTWISE = "load", "constant", "expand", "sum", "slice", "concat", "product", "outer"
# With more, a value is computed whole, as each slice would take steps of its own.
_MOST_SLICES = 8


class _Recipe(NamedTuple):
    inputs: list[tuple[Node, Slice]]
    build: Callable[..., Node]


@functools.lru_cache(MOST_CACHED)
def narrowed(program: Program) -> Program:
    if not program.has_products():
        return program
    nodes = program.nodes()
    roots = [nodes[result.value] for result in program.results]
    nodes, after_products = in_order(roots), set[Node]()
    for node in nodes:
        if node.op == "product" or not after_products.isdisjoint(node.inputs):
            after_products.add(node)

    recipes: defaultdict[Node, dict[Slice, _Recipe | None]] = defaultdict(dict)
    for root in roots:
        recipes[root][None] = None
    for node in reversed(nodes):
        own = recipes[node]
        share = sum(1 if each is None else each[1] / each[0] for each in own)
        may_split = node in after_products and share < 1.01 and len(own) <= _MOST_SLICES
        for each in filter(None, own):
            own[each] = _of_data_move(node, *each) or (_of_step(node, *each) if may_split else None)
        if None in own.values():
            own[None] = _of_whole(node)
        for source, taken in (each for made in own.values() if made for each in made.inputs):
            recipes[source].setdefault(taken)

    built: dict[tuple[Node, Slice], Node] = {}
    for node in nodes:
        for taken, recipe in sorted(recipes[node].items(), key=lambda item: item[0] or ()):
            if recipe is not None:
                built[node, taken] = recipe.build(*(built[each] for each in recipe.inputs))
            elif taken is not None:
                built[node, taken] = part(built[node, None], *taken)
    instructions, values = write_out(built[root, None] for root in roots)
    results = (each._replace(value=at) for each, at in zip(program.results, values, strict=True))
    return program._replace(instructions=instructions, results=tuple(results))


def _slice(run: int, length: int, start: int) -> Slice:
    return None if length == run else (run, length, start)


def _of_whole(node: Node) -> _Recipe:
    if node.op == "slice":
        return _Recipe([(node.inputs[0], node.parameters)], lambda a: a)
    return _Recipe([(each, None) for each in node.inputs], lambda *new: node.with_inputs(new))


def _of_step(node: Node, run: int, length: int, start: int) -> _Recipe | None:
    width, taken = node.width // run * length, (run, length, start)
    if node.op == "product" and node.parameters[1] == run:
        (a, matrix), (q, r, is_transposed, dtype) = node.inputs, node.parameters
        columns = (q * r, length * q, start * q) if is_transposed else taken
        return _Recipe(
            [(a, None), (matrix, columns)], lambda a, own: product(a, own, q, is_transposed, dtype)
        )
    if node.op in _NOT_ELEMENTWISE:
        return None
    # An "intermediate" notes which part of its operand it stands for.
    parameters = node.parameters + taken * (node.op == "intermediate")
    inputs: list[tuple[Node, Slice]] = [(each, taken) for each in node.inputs]
    return _Recipe(inputs, lambda *new: Node(node.op, new, width, parameters))


def _of_data_move(node: Node, run: int, length: int, start: int) -> _Recipe | None:
    width = node.width // run * length
    if node.op == "constant":
        return _Recipe([], lambda: Node("constant", (), width, node.parameters))
    if node.op == "expand" and node.inputs[0].width == 1:
        return _Recipe([(node.inputs[0], None)], lambda a: expand(a, width, 1))
    if node.op == "slice" and node.parameters[1] == run:
        whole, _, first = node.parameters
        return _Recipe([(node.inputs[0], (whole, length, first + start))], lambda a: a)
    return _of_concat(node, run, length, start) if node.op == "concat" else None


def _of_concat(node: Node, run: int, length: int, start: int) -> _Recipe | None:
    (a, b), (p, q) = node.inputs, node.parameters
    both, end = p + q, start + length
    num_runs = node.width // both
    if run == both and (end <= p or start >= p):
        own = (a, _slice(p, length, start)) if end <= p else (b, _slice(q, length, start - p))
        return _Recipe([own], lambda a: a)
    if run == both:
        left, right = _slice(p, p - start, start), _slice(q, end - p, 0)
    elif p % run == q % run == 0:  # each run of the slice lies in one input
        left = right = run, length, start
    elif run % both == length % both == start % both == 0:  # it takes whole runs of both
        left, right = ((run // both * n, length // both * n, start // both * n) for n in (p, q))
        num_runs = num_runs * length // run
    else:
        return None
    return _Recipe([(a, left), (b, right)], lambda a, b: join(a, b, num_runs))
