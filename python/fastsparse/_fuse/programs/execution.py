"""Runs a program on the kernels. Operands and results are matrices, and nothing is recorded."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..._ops.gather import scatter_sum
from ..._runtime.errors import with_typed_errors
from ..._runtime.loader import has_cuda_kernels
from . import decomposition, node_products, tiles
from .expressions import BY_EDGE, WHOLE
from .gathered_parts import Sum, sums_of_two_gathers
from .indices import Index
from .operands import any_tensor
from .passes import passes_of
from .program import Program
from .schedules import Step
from .walks import Operands, Walk

_MOST_ROWS_OF_A_TABLE = 128
_MOST_COMBINATIONS = 1024

# A product moves to the rows of an index if they have this many edges on average.
_LEAST_EDGES_OF_A_ROW = 2
# `W a - W b` may have this many times the rounding error of `W (a - b)` at a typical edge.
_MOST_CANCELLED, _SAMPLE = 32, 128


@with_typed_errors
def execute(
    program: Program,
    operands: Operands,
    indices: Sequence[Index],
    num_edges: int,
    dtypes: tuple[torch.dtype, ...],
) -> list[Tensor]:
    indices = [index.for_kernels() for index in indices]
    if not program.has_products():
        return _execute_as_it_is(program, operands, indices, num_edges, dtypes)

    def run_step(step: Step, values: list[Any]) -> list[Tensor]:
        if step.over == WHOLE:
            return decomposition.execute(step.program, values, [], 1, step.dtypes)
        if step.over == BY_EDGE:
            return _execute_as_it_is(step.program, values, indices, num_edges, step.dtypes)
        return _execute_as_it_is(step.program, values, [], indices[step.over].size, step.dtypes)

    most_rows = num_edges // _LEAST_EDGES_OF_A_ROW
    few = tuple(at for at, index in enumerate(indices) if 0 < index.size <= most_rows)
    sums = sums_of_two_gathers(program, few)
    parted = tuple(each for each in sums if _keeps_digits(each, program, operands, indices))
    counts = [indices[by].counts().to(program.dtype).unsqueeze(1) for by in few]
    schedule = node_products.schedule_of(program, dtypes, few, parted)
    return schedule.run([*operands, *counts], run_step)


def _keeps_digits(own: Sum, program: Program, operands: Operands, indices: Sequence[Index]) -> bool:
    """Whether no element of its operands is much larger than the sum at a typical edge.

    A GPU would have to wait for the answer.
    """
    op, *numbers = own
    if has_cuda_kernels(operands[numbers[0]]):
        return False
    rows, bounds = [], []
    for at in numbers:
        index = indices[program.operands[at]].plan.index
        step = len(index) // _SAMPLE | 1  # an even one could meet the same neighbour of each node
        rows.append(operands[at].index_select(0, index[::step]).to(program.dtype))
        bounds += operands[at].aminmax()
    typical = getattr(torch, op)(*rows).abs().amax(1).median()
    return bool(torch.stack(bounds).abs().max() <= _MOST_CANCELLED * typical)


def _execute_as_it_is(
    program: Program,
    operands: Operands,
    indices: Sequence[Index],
    num_edges: int,
    dtypes: tuple[torch.dtype, ...],
) -> list[Tensor]:
    if len(tables := _summed_tables(program, indices)) > 1 and not program.has_products():
        return _execute_jointly(tables, program, operands, indices, num_edges, dtypes)
    like = any_tensor(operands, [index.plan.index for index in indices])
    on_gpu = has_cuda_kernels(like)
    passes = passes_of(program, dtypes, on_gpu)
    if passes is None:
        arguments = program, operands, indices, num_edges, dtypes
        return tiles.execute(_execute_as_it_is, *arguments, on_gpu)
    results: dict[int, Tensor] = {}
    for each in passes:
        found = Walk(program, operands, indices, num_edges, each.by, like.device).run(each, dtypes)
        results.update(zip(each.results, found, strict=True))
    for number, result in enumerate(program.results):
        if result.by == WHOLE:
            results[number] = _total(results[number]) if on_gpu else results[number].view(1, -1)
    return [results[number].to(dtype) for number, dtype in enumerate(dtypes)]


def _summed_tables(program: Program, indices: Sequence[Index]) -> list[int]:
    """The results that sum one value onto few rows, as the gradients of added embeddings do."""
    by_value: dict[int, list[int]] = {}
    for number, (value, by, reduce) in enumerate(program.results):
        if by >= 0 and reduce == "sum" and indices[by].size <= _MOST_ROWS_OF_A_TABLE:
            by_value.setdefault(value, []).append(number)
    found = max(by_value.values(), key=len, default=[])
    while math.prod(indices[program.results[at].by].size for at in found) > _MOST_COMBINATIONS:
        found.pop()
    return found


def _execute_jointly(
    tables: list[int],
    program: Program,
    operands: Operands,
    indices: Sequence[Index],
    num_edges: int,
    dtypes: tuple[torch.dtype, ...],
) -> list[Tensor]:
    """One pass sums by the combinations of their indices, where each would take a pass."""
    parts = [indices[program.results[at].by] for at in tables]
    others = [at for at in range(len(dtypes)) if at not in tables]
    joint = program.results[tables[0]]._replace(by=len(indices))
    *rest, sums = _execute_as_it_is(
        program._replace(results=(*(program.results[at] for at in others), joint)),
        operands,
        [*indices, functools.reduce(Index.paired_with, parts)],
        num_edges,
        (*(dtypes[at] for at in others), program.dtype),
    )
    results = dict(zip(others, rest, strict=True))
    sums = sums.unflatten(0, [part.size for part in parts])
    for axis, at in enumerate(tables):
        rows = sums.movedim(axis, -2).flatten(0, -3)
        results[at] = _total(rows).squeeze(0).to(dtypes[at])
    return [results[at] for at in range(len(dtypes))]


def _total(rows: Tensor) -> Tensor:
    """torch's sum depends on the number of threads."""
    return scatter_sum(rows, 0, 1, None, torch.arange(2, device=rows.device) * len(rows), None)
