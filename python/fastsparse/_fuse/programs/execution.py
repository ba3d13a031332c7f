"""Runs a program on the kernels. Operands and results are matrices, and nothing is recorded."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..._ops import message_program as kernel
from ..._ops.gather import scatter_sum
from ..._ops.registration.library import fake, python_operator
from ..._ops.transposes import spmm_kernel
from ..._plan.index_plan import IndexPlan, plan_of
from ..._runtime.errors import with_typed_errors
from . import decomposition
from .expressions import BY_EDGE, WHOLE
from .indices import Index, Sort
from .passes import Code, Pass, WeightedSum, passes_of
from .program import MOST_CACHED, Program

# The rows of a pass in the caller's order, which only divide it among threads.
_EDGES_OF_A_ROW = 256
_MOST_ROWS_OF_A_TABLE = 128
_MOST_COMBINATIONS = 1024

Operands = Sequence[Any]  # None for those that the program does not read


@with_typed_errors
def execute(
    program: Program,
    operands: Operands,
    indices: Sequence[Index],
    num_edges: int,
    dtypes: tuple[torch.dtype, ...],
) -> list[Tensor]:
    if len(tables := _summed_tables(program, indices)) > 1:
        return _execute_jointly(tables, program, operands, indices, num_edges, dtypes)
    passes = passes_of(program, dtypes)
    if passes is None:
        return decomposition.execute(program, operands, indices, num_edges, dtypes)
    results: dict[int, Tensor] = {}
    for each in passes:
        found = _Walk(program, operands, indices, num_edges, each.by).run(each, dtypes)
        results.update(zip(each.results, found, strict=True))
    for number, result in enumerate(program.results):
        if result.by == WHOLE:
            results[number] = _total(results[number])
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
    *rest, sums = execute(
        program._replace(results=(*(program.results[at] for at in others), joint)),
        operands,
        [*indices, functools.reduce(Index.paired_with, parts)],
        num_edges,
        (*(dtypes[at] for at in others), torch.float64 if program.float64 else torch.float32),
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


class _Walk:
    """The edges in the order of one pass."""

    def __init__(
        self,
        program: Program,
        operands: Operands,
        indices: Sequence[Index],
        num_edges: int,
        by: int,
    ) -> None:
        self.program, self.operands, self.indices = program, operands, indices
        self.num_edges = num_edges
        self.sort = None if by == BY_EDGE else indices[by].sort()

    def run(self, step: Pass, dtypes: tuple[torch.dtype, ...]) -> list[Tensor]:
        if step.weighted_sum is not None and self.sort is not None:
            sums = self._spmm(step.weighted_sum, self.sort, dtypes[step.results[0]])
            if sums is not None:
                return [sums]
        return self._interpret(step.code)

    def _index(self, by: int) -> Tensor:
        if self.sort is None:
            return self.indices[by].plan.index
        return self.sort.order if by == BY_EDGE else self.sort.reordered(self.indices[by].plan)

    def _rowptr(self) -> Tensor:
        if self.sort is not None:
            return self.sort.rowptr
        device, step = self.indices[0].plan.index.device, _EDGES_OF_A_ROW
        return torch.arange(0, self.num_edges + step, step, device=device).clamp_(
            max=self.num_edges
        )

    def _interpret(self, code: Code) -> list[Tensor]:
        operands = [self.operands[number] for number in code.operands]
        return kernel.run(
            self._rowptr(),
            self.num_edges,
            [self._index(by) for by in code.indices],
            [each.view(torch.uint8) if each.dtype == torch.bool else each for each in operands],
            code.instructions,
            code.constants,
            code.results,
            self.program.float64,
        )

    def _spmm(self, terms: WeightedSum, sort: Sort, dtype: torch.dtype) -> Tensor | None:
        """None unless the operands and the result have one dtype."""
        x, weights, order = self.operands[terms.operand], None, None
        if x.dtype != dtype or (self.program.float64 and dtype != torch.float64):
            return None
        if isinstance(terms.weights, int):
            weights = self.operands[terms.weights].detach().squeeze(1)
            reordered = sort.values.of(weights)
            weights, order = (weights, sort.order) if reordered is None else (reordered, None)
        elif terms.weights is not None:
            weights = self._interpret(terms.weights)[0].squeeze(1)
        if weights is not None and weights.dtype != dtype:
            return None
        col = self._index(self.program.operands[terms.operand]).to(sort.rowptr.dtype)
        x = x if terms.heads == 1 else x.unflatten(1, (terms.heads, -1))
        return spmm_kernel(sort.rowptr, col, weights, x, False, order, sort.longest_row()).flatten(
            1
        )


def execute_in_graph(
    program: Program,
    operands: Operands,
    indices: Sequence[Index],
    num_edges: int,
    dtypes: tuple[torch.dtype, ...],
) -> list[Tensor]:
    """As one operator, for a compiler to record."""
    return torch.ops.fastsparse._run_message_program(
        program.to_text(),
        operands,
        [index.plan.index for index in indices],
        [index.size for index in indices],
        [index.is_subscript for index in indices],
        num_edges,
        [kernel.DTYPES.index(dtype) for dtype in dtypes],
    )


_parsed = functools.lru_cache(MOST_CACHED)(Program.from_text)


@python_operator(
    "_run_message_program(str program, Tensor?[] operands, Tensor[] indices, SymInt[] sizes,"
    " bool[] are_subscripts, SymInt num_edges, int[] dtypes) -> Tensor[]"
)
def _kernel(
    text: str,
    operands: Operands,
    tensors: list[Tensor],
    sizes: list[int],
    are_subscripts: list[bool],
    num_edges: int,
    dtypes: list[int],
) -> list[Tensor]:
    program, indices = _parsed(text), list(map(_index_of, tensors, sizes, are_subscripts))
    # A graph often takes one row of an edge_index several times, and only now does that show.
    first = {at: indices.index(index) for at, index in enumerate(indices)}
    program = program._replace(
        operands=tuple(first.get(by, by) for by in program.operands),
        results=tuple(each._replace(by=first.get(each.by, each.by)) for each in program.results),
    )
    return execute(program, operands, indices, num_edges, tuple(kernel.DTYPES[d] for d in dtypes))


def _index_of(tensor: Tensor, size: int, is_subscript: bool) -> Index:
    """On a CPU, a sort is reused after a comparison of contents. A GPU would have to wait."""
    plan = plan_of(tensor) if tensor.is_cpu else IndexPlan(tensor)
    if is_subscript and not (tensor.is_cpu and plan.extents()[0] <= size):
        plan = IndexPlan(tensor.where(tensor >= 0, tensor + size))
    return Index(plan, size)


@fake("_run_message_program")
def _fake(
    text: str,
    operands: Operands,
    tensors: list[Tensor],
    sizes: list[int],
    are_subscripts: list[bool],
    num_edges: int,
    dtypes: list[int],
) -> list[Tensor]:
    program, lengths = _parsed(text), {BY_EDGE: num_edges, WHOLE: 1, **dict(enumerate(sizes))}
    return [
        tensors[0].new_empty(lengths[by], program.instructions[value].width, dtype=kernel.DTYPES[d])
        for (value, by, _), d in zip(program.results, dtypes, strict=True)
    ]
