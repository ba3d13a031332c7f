"""Makes one pass over the edges, with the interpreter or with spmm."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..._ops import message_program as kernel
from ..._ops.transposes import spmm_kernel
from .expressions import BY_EDGE
from .indices import Index, Sort
from .operands import as_matrix
from .passes import Code, Pass, WeightedSum
from .program import Program

# The rows of a pass in the caller's order, which only divide it among threads.
_EDGES_OF_A_ROW = 256

Operands = Sequence[Any]  # None for those that the program does not read


class Walk:
    """The edges in the order of one pass."""

    def __init__(
        self,
        program: Program,
        operands: Operands,
        indices: Sequence[Index],
        num_edges: int,
        by: int,
        device: torch.device,
    ) -> None:
        self.program, self.operands, self.indices = program, operands, indices
        self.num_edges, self.device = num_edges, device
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
        starts = torch.arange(
            0, self.num_edges + _EDGES_OF_A_ROW, _EDGES_OF_A_ROW, device=self.device
        )
        return starts.clamp_(max=self.num_edges)

    def _interpret(self, code: Code) -> list[Tensor]:
        operands = [self.operands[number] for number in code.operands]
        for at, form in code.matrices.items():
            operands[at] = as_matrix(operands[at], *form)
        results = code.results.copy()
        for at, by in code.sizes.items():
            results[at] = self.indices[by].size
        return kernel.run(
            self._rowptr(),
            self.num_edges,
            [self._index(by) for by in code.indices],
            [each.view(torch.uint8) if each.dtype == torch.bool else each for each in operands],
            code.instructions,
            code.constants,
            results,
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
