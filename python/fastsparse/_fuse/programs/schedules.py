"""A program divided into steps, each of which is a program that makes operands for later ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .expressions import BY_EDGE, Node, load
from .program import Program, Result, Writer, write_out


class Step(NamedTuple):
    """It runs once for each edge, for each row of an index, or just once."""

    over: int  # BY_EDGE, the number of the index, or WHOLE
    program: Program
    dtypes: tuple[torch.dtype, ...]
    outputs: tuple[int, ...]  # the operands that its results become


class Schedule(NamedTuple):
    steps: tuple[Step, ...]
    last_uses: tuple[tuple[int, ...], ...]  # for each step, the operands that no later one reads
    results: tuple[int, ...]

    def run(
        self, operands: Sequence[Any], run_step: Callable[[Step, list[Any]], list[Tensor]]
    ) -> list[Tensor]:
        values: list[Any] = [None] * len(self.steps[0].program.operands)
        values[: len(operands)] = operands
        for step, last_uses in zip(self.steps, self.last_uses, strict=True):
            for number, value in zip(step.outputs, run_step(step, values), strict=True):
                values[number] = value
            for number in last_uses:
                values[number] = None
        return [values[number] for number in self.results]


class Request(NamedTuple):
    node: Node
    by: int
    reduce: str
    dtype: torch.dtype


class Scheduler:
    """Collects what is to be computed. Requests with one `stage` and `over` make a step."""

    def __init__(self, program: Program) -> None:
        self.accesses = list(program.operands)
        self._float64 = program.float64
        self._steps: dict[tuple[int, int], dict[int, Request]] = {}
        self._numbers: dict[tuple[Any, ...], int] = {}
        self._writer = Writer()

    def add(self, stage: int, over: int, request: Request, is_shared: bool = True) -> Node:
        """A load of the result. Equal requests share one, which a program's results must not."""
        key = stage, over, self._writer.number(request.node), *request[1:]
        if not is_shared or key not in self._numbers:
            self._numbers[key] = len(self.accesses)
            self._steps.setdefault((stage, over), {})[len(self.accesses)] = request
            self.accesses.append(request.by)
        return load(self._numbers[key], request.node.width)

    def schedule(self, results: Sequence[Node]) -> Schedule:
        """`results` are loads. What they do not need is left out."""
        numbers = tuple(each.parameters[0] for each in results)
        needed, steps, last_uses = set(numbers), [], []
        for (_, over), requests in sorted(self._steps.items(), key=itemgetter(0), reverse=True):
            if own := {at: each for at, each in requests.items() if at in needed}:
                steps.append(step := self._step(over, own))
                loads = (each for each in step.program.instructions if each.op == "load")
                last_uses.append(tuple({each.parameters[0] for each in loads} - needed))
                needed.update(last_uses[-1])
        return Schedule(tuple(reversed(steps)), tuple(reversed(last_uses)), numbers)

    def _step(self, over: int, requests: dict[int, Request]) -> Step:
        def within(by: int) -> int:
            return BY_EDGE if by == over >= 0 else by

        instructions, values = write_out(each.node for each in requests.values())
        results = (
            Result(value, within(each.by), each.reduce)
            for value, each in zip(values, requests.values(), strict=True)
        )
        operands = tuple(map(within, self.accesses))
        program = Program(instructions, operands, tuple(results), self._float64)
        return Step(over, program, tuple(each.dtype for each in requests.values()), tuple(requests))
