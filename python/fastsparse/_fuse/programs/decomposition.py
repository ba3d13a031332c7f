"""A program in plain PyTorch, with a tensor for each value.

It serves backward passes under `vmap` or a dispatch mode, and programs over parameters alone.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..._ops.indices import checked_index
from .expressions import BY_EDGE, WHOLE
from .indices import Index
from .operands import any_tensor, as_matrix
from .program import Instruction, Program

_COMPARISONS = {"less": torch.lt, "less_equal": torch.le, "equal": torch.eq}


def execute(
    program: Program,
    operands: Sequence[Any],
    indices: Sequence[Index],
    num_edges: int,
    dtypes: tuple[torch.dtype, ...],
) -> list[Tensor]:
    rows = [checked_index(each.for_kernels().plan.index, each.size) for each in indices]
    like = torch.empty((), dtype=program.dtype, device=any_tensor(operands, rows).device)

    def gathered(value: Tensor, by: int, reduce: str) -> Tensor:
        if by == WHOLE:
            return value * num_edges if len(value) == 1 else value.sum(0, keepdim=True)
        value = value.expand(num_edges, -1)
        if by == BY_EDGE:
            return value.clone()
        start = {"sum": 0, "min": torch.inf, "max": -torch.inf}[reduce]
        out = like.new_full((indices[by].size, value.size(1)), start)
        if reduce == "sum":
            return out.index_add(0, rows[by], value)
        return out.scatter_reduce(0, rows[by][:, None].expand_as(value), value, "a" + reduce)

    values: list[Tensor] = []  # with one row where all edges share it
    for each in program.instructions:
        if each.op == "load":
            by, value = program.operands[each.parameters[0]], operands[each.parameters[0]]
            value = (value.index_select(0, rows[by]) if by >= 0 else value).to(like.dtype)
        elif each.op == "constant":
            value = like.new_full((1, each.width), float.fromhex(each.parameters[0]))
        elif each.op == "tie":  # torch's functions and the kernel's differ in the last bit
            by = program.operands[program.instructions[each.inputs[1]].parameters[0]]
            own = values[each.inputs[0]].detach()
            value = (own == gathered(own, by, *each.parameters)[rows[by]]).to(like.dtype)
        else:
            inputs = [values[at] for at in each.inputs]
            if each.op != "product":
                length = max(map(len, inputs))
                inputs = [own.expand(length, -1) for own in inputs]
            value = _computed(each, *inputs)
        values.append(value)

    results = (gathered(values[value], by, reduce) for value, by, reduce in program.results)
    return [result.to(dtype) for result, dtype in zip(results, dtypes, strict=True)]


def _computed(instruction: Instruction, a: Tensor, *others: Tensor) -> Tensor:
    op, _, width, parameters = instruction

    def split(value: Tensor, *sizes: int) -> Tensor:
        return value.reshape(len(a), -1, *sizes)

    match op:
        case "expand":
            count, inner = parameters
            value = split(a, 1, inner).expand(-1, -1, count, -1)
        case "sum":
            value = split(a, *parameters).sum(2)
        case "slice":
            run, length, start = parameters
            value = split(a, run).narrow(2, start, length)
        case "concat":
            value = torch.cat([split(a, parameters[0]), split(others[0], parameters[1])], 2)
        case "product":
            with torch.autocast(a.device.type, enabled=False):
                value = split(a, parameters[0]) @ as_matrix(others[0], *parameters[:3])
        case "outer":  # the mean stands for each edge's, as only their sum is used
            with torch.autocast(a.device.type, enabled=False):
                total = a.reshape(-1, parameters[0]).t() @ others[0].reshape(-1, parameters[1])
            return total.reshape(1, width) / len(a)
        case "silu":
            s = a.sigmoid()
            value = a * s if parameters[0] == 0 else s + a * s * (1 - s)
        case "softplus":
            value = torch.nn.functional.softplus(a, threshold=float.fromhex(parameters[0]))
        case "detach" | "intermediate":
            value = a.detach() if op == "detach" else a
        case "leaky":
            value = torch.where(a <= 0, others[0] * float.fromhex(parameters[0]), others[0])
        case "where":
            value = torch.where(a <= 0, others[1], others[0])
        case "less" | "less_equal" | "equal":
            value = _COMPARISONS[op](a, others[0]).to(a.dtype)
        case _:
            value = getattr(torch, op)(a, *others)
    return value.reshape(len(a), width)
