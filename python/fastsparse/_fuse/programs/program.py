"""A program is expressions written out as plain data, so that it can be the key of a cache."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch

from .expressions import Node

# For each cache of what is derived from programs.
MOST_CACHED = 1024


class Instruction(NamedTuple):
    op: str
    inputs: tuple[int, ...]
    width: int
    parameters: tuple[Any, ...]


class Result(NamedTuple):
    value: int
    by: int  # the number of an index, BY_EDGE or WHOLE
    reduce: str = "sum"


class Program(NamedTuple):
    """It holds no size but the widths, so one program serves every graph."""

    instructions: tuple[Instruction, ...]
    operands: tuple[int, ...]  # how each is read: by the number of an index, BY_EDGE or WHOLE
    results: tuple[Result, ...]
    float64: bool

    def nodes(self, rewrite: Callable[[Node], Node] = lambda node: node) -> list[Node]:
        """The expression of each instruction."""
        nodes: list[Node] = []
        for op, inputs, width, parameters in self.instructions:
            nodes.append(rewrite(Node(op, tuple(nodes[at] for at in inputs), width, parameters)))
        return nodes

    @property
    def dtype(self) -> torch.dtype:
        """That of all its values."""
        return torch.float64 if self.float64 else torch.float32

    def has_products(self) -> bool:
        return any(each.op in ("product", "outer") for each in self.instructions)

    def to_text(self) -> str:
        return json.dumps(self)

    @staticmethod
    def from_text(text: str) -> Program:
        code, operands, results, float64 = json.loads(text)
        instructions = (Instruction(op, tuple(a), width, tuple(b)) for op, a, width, b in code)
        results = tuple(Result(*result) for result in results)
        return Program(tuple(instructions), tuple(operands), results, float64)


def write_out(
    roots: Iterable[Node], rewrite: Callable[[Node], Node] = lambda node: node
) -> tuple[tuple[Instruction, ...], list[int]]:
    """The instructions that the roots need, each only once, and the numbers of the roots."""
    writer = Writer(rewrite)
    values = [writer.number(root) for root in roots]
    return tuple(writer.instructions), values


class Writer:
    """Gives equal expressions the same number."""

    def __init__(self, rewrite: Callable[[Node], Node] = lambda node: node) -> None:
        self.instructions: dict[Instruction, int] = {}
        self._numbers: dict[Node, int] = {}
        self._rewrite = rewrite

    def number(self, root: Node) -> int:
        numbers, instructions = self._numbers, self.instructions
        stack: list[tuple[Node, Node | None]] = [(root, None)]
        while stack:
            node, new = stack.pop()
            if new is not None:
                inputs = tuple([numbers[each] for each in new.inputs])
                instruction = Instruction(new.op, inputs, new.width, new.parameters)
                numbers[node] = instructions.setdefault(instruction, len(instructions))
            elif node not in numbers:
                new = self._rewrite(node)
                stack.append((node, new))
                stack += [(each, None) for each in reversed(new.inputs)]
        return numbers[root]
