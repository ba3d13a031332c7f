"""A whole program as one operator, for a compiler to record."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor

from ..._ops import message_program as kernel
from ..._ops.registration.library import fake, python_operator
from ..._plan.index_plan import IndexPlan, plan_of
from ..._runtime.torch_private import is_same_memory
from . import execution
from .expressions import BY_EDGE, WHOLE
from .indices import Index, number_among
from .operands import any_tensor
from .program import MOST_CACHED, Program
from .walks import Operands


def execute(
    program: Program,
    operands: Operands,
    indices: Sequence[Index],
    num_edges: int,
    dtypes: tuple[torch.dtype, ...],
) -> list[Tensor]:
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
    program, indices = _parsed(text), list[Index]()
    # A graph often takes one row of an edge_index several times, and only now does that show.
    first = {
        at: number_among(indices, _index_of(*each, indices))
        for at, each in enumerate(zip(tensors, sizes, are_subscripts, strict=True))
    }
    program = program._replace(
        operands=tuple(first.get(by, by) for by in program.operands),
        results=tuple(each._replace(by=first.get(each.by, each.by)) for each in program.results),
    )
    types = tuple(kernel.DTYPES[number] for number in dtypes)
    return execution.execute(program, operands, indices, num_edges, types)


def _index_of(tensor: Tensor, size: int, is_subscript: bool, known: list[Index]) -> Index:
    """On a CPU, a sort is reused after a comparison of contents. A GPU would have to wait."""
    if tensor.is_cpu:
        plan = plan_of(tensor)
        return Index(plan, size, is_subscript and plan.extents()[0] > size)
    same = (each.plan for each in known if is_same_memory(each.plan.index, tensor))
    return Index(next(same, None) or IndexPlan(tensor), size, is_subscript)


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
    like = any_tensor(operands, tensors)
    return [
        like.new_empty(lengths[by], program.instructions[value].width, dtype=kernel.DTYPES[d])
        for (value, by, _), d in zip(program.results, dtypes, strict=True)
    ]
