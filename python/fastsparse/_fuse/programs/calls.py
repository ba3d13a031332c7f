"""A program with its arguments."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from torch import Tensor

from .expressions import Node
from .indices import Index, number_among
from .operands import Intermediate, Layout, Operand, Readers
from .program import MOST_CACHED, Program, Result, write_out
from .slices import narrowed


class Call(NamedTuple):
    """A program, and all its arguments but the operands' tensors."""

    program: Program
    indices: Sequence[Index]
    num_edges: int
    operands: tuple[Layout, ...]
    results: tuple[Layout, ...]
    intermediates: dict[int, Intermediate]  # by the number of the operand
    identities: tuple[Readers, ...]  # of the operands, which tells those that two calls share
    is_gradient: bool = False

    def run(self, execute: Callable[..., list[Tensor]], tensors: Sequence[Any]) -> list[Tensor]:
        matrices = [
            None if tensor is None or number in self.intermediates else layout.to_matrix(tensor)
            for number, (layout, tensor) in enumerate(zip(self.operands, tensors, strict=True))
        ]
        dtypes = tuple(layout.dtype for layout in self.results)
        program = self.program if self.is_gradient else narrowed(self.program)
        results = execute(program, matrices, self.indices, self.num_edges, dtypes)
        return list(map(Layout.from_matrix, self.results, results))


class _Binder:
    """Numbers the operands and the indices of an expression."""

    def __init__(self, indices: Sequence[Index] = ()) -> None:
        self.indices = list(indices)
        self.operands: dict[Operand, int] = {}

    def number(self, by: Index | int) -> int:
        return by if isinstance(by, int) else number_among(self.indices, by)

    def bound(self, node: Node) -> Node:
        while node.op == "intermediate":
            value = node.parameters[0]
            if value.is_materialized or value.holder() is not None:
                break
            node = node.inputs[0]
        if node.op not in ("load", "intermediate"):
            return node
        number = self.operands.setdefault(node.parameters[0], len(self.operands))
        return Node(node.op, node.inputs, node.width, (number,))


def bind(
    node: Node, by: Index | int, reduce: str, layout: Layout, num_edges: int, float64: bool
) -> tuple[Call, list[Operand]]:
    """The call that reduces or stores an expression, and its operands."""
    binder = _Binder()
    first = binder.number(by)
    instructions, (value,) = write_out([node], binder.bound)
    reads = tuple(binder.number(each.by) for each in binder.operands)
    program = Program(instructions, reads, (Result(value, first, reduce),), float64)
    layouts = tuple(each.layout for each in binder.operands)
    held = {at: each for each, at in binder.operands.items() if isinstance(each, Intermediate)}
    identities = tuple(each.readers for each in binder.operands)
    call = Call(program, binder.indices, num_edges, layouts, (layout,), held, identities)
    return call, list(binder.operands)


def joined(first: Call, second: Call) -> tuple[Call, list[int]]:
    """One call with the results of both, and the number in it of each operand of the second."""
    binder = _Binder(first.indices)
    indices = tuple(map(binder.number, second.indices))
    known = {each: at for at, each in enumerate(first.identities)}
    numbers = [known.setdefault(each, len(known)) for each in second.identities]
    layouts = dict(zip(numbers, second.operands, strict=True)) | dict(enumerate(first.operands))
    held = {numbers[at]: each for at, each in second.intermediates.items()}
    call = first._replace(
        program=_joined_program(first.program, second.program, tuple(numbers), indices),
        indices=binder.indices,
        operands=tuple(layouts[at] for at in range(len(known))),
        results=first.results + second.results,
        intermediates=first.intermediates | held,
        identities=tuple(known),
    )
    return call, numbers


@functools.lru_cache(MOST_CACHED)
def _joined_program(
    first: Program, second: Program, numbers: tuple[int, ...], indices: tuple[int, ...]
) -> Program:
    def renumbered(node: Node) -> Node:
        if node.op not in ("load", "intermediate"):
            return node
        return Node(node.op, node.inputs, node.width, (numbers[node.parameters[0]],))

    def access(by: int) -> int:
        return by if by < 0 else indices[by]

    ours, theirs = first.nodes(), second.nodes(renumbered)
    roots = [ours[each.value] for each in first.results]
    instructions, values = write_out(roots + [theirs[each.value] for each in second.results])
    results = (*first.results, *(each._replace(by=access(each.by)) for each in second.results))
    new = (
        access(by)
        for at, by in zip(numbers, second.operands, strict=True)
        if at >= len(first.operands)
    )
    return Program(
        instructions,
        (*first.operands, *new),
        tuple(each._replace(value=at) for each, at in zip(results, values, strict=True)),
        first.float64,
    )
