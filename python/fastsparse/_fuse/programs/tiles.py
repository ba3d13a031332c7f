"""Runs a program that the kernel cannot hold in several steps, over one tile of edges at a time.

On a GPU that is any program with a product, which goes to cuBLAS: a loop of ours would lose to its
tensor cores. Values pass from step to step in memory, so a tile bounds what they take.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ..._ops.message_program import DTYPES, Limits
from .expressions import BY_EDGE, WHOLE, Node, in_order, lowered, rewritten
from .indices import Index
from .operands import as_matrix
from .passes import fits_kernel
from .program import MOST_CACHED, Program
from .schedules import Request, Schedule, Scheduler, Step

# Every program over the same indices has the same tiles, so that a maximum equals some message.
LEAST_EDGES = 1 << 16
# A GPU would finish a step over fewer before the next is launched. This is an estimate.
LEAST_EDGES_ON_A_GPU = 1 << 18
_JOINS: dict[str, Any] = {"sum": torch.add, "min": torch.minimum, "max": torch.maximum}

Execute = Callable[..., list[Tensor]]


def execute(
    in_kernel: Execute,
    program: Program,
    operands: Sequence[Any],
    indices: Sequence[Index],
    num_edges: int,
    dtypes: tuple[torch.dtype, ...],
    on_gpu: bool,
) -> list[Tensor]:
    pairs = list(zip(program.results, dtypes, strict=True))
    wide = tuple(dtype if result.by == BY_EDGE else program.dtype for result, dtype in pairs)
    schedule = _schedule_of(program, wide, on_gpu)

    # Each tile gives sums for all rows, which must not cost more than the tile.
    least = LEAST_EDGES_ON_A_GPU if on_gpu else LEAST_EDGES
    length = max([least, *(index.size for index in indices)])
    tiles = [index.tiles(length) if num_edges > length else [index] for index in indices]

    def run_tile(start: int) -> list[Tensor]:
        own, stop = [each[start // length] for each in tiles], min(start + length, num_edges)

        def run_step(step: Step, values: list[Any]) -> list[Tensor]:
            if on_gpu and step.program.has_products():
                return [_multiply(step.program, values)]
            return in_kernel(step.program, values, own, stop - start, step.dtypes)

        tile = [
            each[start:stop] if by == BY_EDGE and each is not None else each
            for each, by in zip(operands, program.operands, strict=True)
        ]
        return schedule.run(tile, run_step)

    results = run_tile(0)
    if num_edges > length:
        results = [
            _with_room(each, num_edges) if result.by == BY_EDGE else each
            for each, result in zip(results, program.results, strict=True)
        ]
    for start in range(length, num_edges, length):
        parts = run_tile(start)
        for total, (_, by, reduce) in zip(results, program.results, strict=True):
            if by == BY_EDGE:
                total[start : start + length] = parts.pop(0)
            else:
                _JOINS[reduce](total, parts.pop(0), out=total)
    return [result.to(dtype) for result, dtype in zip(results, dtypes, strict=True)]


def _with_room(first: Tensor, num_edges: int) -> Tensor:
    whole = first.new_empty(num_edges, first.size(1))
    whole[: len(first)] = first
    return whole


def _multiply(program: Program, operands: Sequence[Any]) -> Tensor:
    """The program is one "product" or "outer" of two loads."""
    op, inputs, width, parameters = program.instructions[-1]
    a, b = (operands[program.instructions[at].parameters[0]] for at in inputs)
    a, b = a.to(DTYPES[parameters[-1]]), b.to(DTYPES[parameters[-1]])
    with torch.autocast(a.device.type, enabled=False):
        if op == "outer":
            total = a.reshape(-1, parameters[0]).t() @ b.reshape(-1, parameters[1])
            return total.view(1, width).to(program.dtype)
        return (a.reshape(-1, parameters[0]) @ as_matrix(b, *parameters[:3])).view(-1, width)


@functools.lru_cache(MOST_CACHED)
def _schedule_of(program: Program, dtypes: tuple[torch.dtype, ...], on_gpu: bool) -> Schedule:
    nodes, splitter = program.nodes(lowered), _Splitter(program, on_gpu)
    roots = [nodes[result.value] for result in program.results]
    roots = splitter.without_products(roots) if on_gpu else roots
    pairs = zip(roots, program.results, dtypes, strict=True)
    requests = [Request(root, by, reduce, dtype) for root, (_, by, reduce), dtype in pairs]
    return splitter.scheduler.schedule(splitter.results(requests))


class _Splitter:
    def __init__(self, program: Program, on_gpu: bool) -> None:
        self.scheduler = Scheduler(program)
        self._dtype, self._on_gpu = program.dtype, on_gpu
        self._stages = itertools.count()

    def without_products(self, roots: list[Node]) -> list[Node]:
        """Each round stores the inputs of the products that wait for no other, and multiplies."""
        while ready := _first_products(roots):
            done = dict(zip(ready, self._multiplied(ready), strict=True))
            roots = rewritten(roots, replaced=done)
        return roots

    def results(self, requests: list[Request]) -> list[Node]:
        outers = [each.node for each in requests if each.node.op == "outer" and self._on_gpu]
        done = iter(self._multiplied(outers))
        others = iter(self._computed([each for each in requests if each.node not in outers]))
        return [next(done if each.node in outers else others) for each in requests]

    def _multiplied(self, nodes: list[Node]) -> list[Node]:
        dtypes = {
            each: DTYPES[node.parameters[-1]]
            for node in nodes
            for each in node.inputs[: 1 if node.op == "product" else 2]
            if each.op != "load" or self.scheduler.accesses[each.parameters[0]] != BY_EDGE
        }
        requests = [Request(node, BY_EDGE, "sum", dtype) for node, dtype in dtypes.items()]
        stored = dict(zip(dtypes, self._computed(requests), strict=True))
        found = []
        for node in nodes:
            a, b = node.inputs
            inputs = stored.get(a, a), b if node.op == "product" else stored.get(b, b)
            by = BY_EDGE if node.op == "product" else WHOLE
            request = Request(node.with_inputs(inputs), by, "sum", self._dtype)
            found.append(self.scheduler.add(next(self._stages), BY_EDGE, request))
        return found

    def _computed(self, requests: list[Request]) -> list[Node]:
        """Stores the beginning of the expressions, for as long as they are too large."""
        roots = [each.node for each in requests]
        while early := self._beginning(roots):
            stage = next(self._stages)
            stores = (Request(node, BY_EDGE, "sum", self._dtype) for node in early)
            loads = (self.scheduler.add(stage, BY_EDGE, each) for each in stores)
            roots = rewritten(roots, replaced=dict(zip(early, loads, strict=True)))
        stage = next(self._stages)
        return [
            self.scheduler.add(stage, BY_EDGE, request._replace(node=root), is_shared=False)
            for request, root in zip(requests, roots, strict=True)
        ]

    def _beginning(self, roots: list[Node]) -> list[Node]:
        """What the rest reads of the longest beginning that fits the kernel, if there is a rest."""
        nodes = [node for node in in_order(roots) if node.inputs and node.op != "outer"]
        taken: set[Node] = set()
        for at, node in enumerate(nodes):
            taken.update([node, *node.inputs])
            loads = [each.parameters[0] for each in taken if each.op == "load"]
            indices = {self.scheduler.accesses[number] for number in loads}
            # The inputs of an "outer" and the order of the edges need room too.
            num_operands = len(loads) + sum(each.op == "product" for each in taken)
            needs = Limits(len(taken) + 2, num_operands + 2, len(indices - {WHOLE}) + 3, results=1)
            if not fits_kernel(needs, self._on_gpu):
                read = {each for later in (*nodes[at:], *roots) for each in later.inputs}
                return [each for each in nodes[:at] if each in read or each in roots]
        return []


def _first_products(roots: list[Node]) -> list[Node]:
    waiting: set[Node] = set()
    ready = []
    for node in in_order(roots):
        if not waiting.isdisjoint(node.inputs):
            waiting.add(node)
        elif node.op == "product":
            waiting.add(node)
            ready.append(node)
    return ready
