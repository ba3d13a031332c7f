"""Divides a program into passes over the edges, and encodes each for the kernel.

A pass visits the edges in the order of one index, and so can reduce by that index only.
"""

import functools
from typing import NamedTuple

import torch

from ..._ops import message_program as kernel
from .expressions import BY_EDGE, WHOLE, WIDE, Node, equal, expand, where
from .program import MOST_CACHED, Instruction, Program, write_out


class Code(NamedTuple):
    """The kernel's arguments, with the program's numbers in place of tensors."""

    indices: list[int]  # BY_EDGE stands for the order of the pass
    operands: list[int]
    instructions: list[int]
    constants: list[float]
    results: list[int]


class WeightedSum(NamedTuple):
    """A pass that sums one operand times a weight for each edge and head, as spmm does."""

    operand: int
    heads: int
    weights: int | Code | None  # an operand by edge, or code that stores them by entry


class Pass(NamedTuple):
    by: int  # an index, or BY_EDGE for the caller's order
    results: list[int]
    code: Code
    weighted_sum: WeightedSum | None


class _Output(NamedTuple):
    node: Node
    kind: str
    by: int | None  # None for a store by entry
    dtype: torch.dtype


class TooLargeError(Exception):
    """The program is past a limit of the kernel."""


@functools.lru_cache(MOST_CACHED)
def passes_of(program: Program, dtypes: tuple[torch.dtype, ...]) -> list[Pass] | None:
    """None if the kernel cannot hold the program. `dtypes` are those of the results."""
    nodes = program.nodes(_for_kernel)
    own = torch.float64 if program.float64 else torch.float32
    outputs = [
        _Output(nodes[value], "store", by, dtype)
        if by == BY_EDGE
        else _Output(nodes[value], reduce, by, own)
        for (value, by, reduce), dtype in zip(program.results, dtypes, strict=True)
    ]
    indices = [result.by for result in program.results if result.by >= 0]
    first = indices[0] if indices else _order_for_stores(program)
    groups: dict[int, list[int]] = {}
    for number, result in enumerate(program.results):
        groups.setdefault(result.by if result.by >= 0 else first, []).append(number)
    try:
        return [
            _pass(program, by, numbers, [outputs[number] for number in numbers])
            for by, numbers in groups.items()
        ]
    except TooLargeError:
        return None


def _for_kernel(node: Node) -> Node:
    if node.op in ("detach", "intermediate"):
        return node.inputs[0]
    if node.op == "tie":
        return equal(*node.inputs)
    if node.op == "leaky":
        condition, value = node.inputs
        return where(condition, value, value * float.fromhex(node.parameters[0]))
    return node


def _order_for_stores(program: Program) -> int:
    """Going by an index reads its rows in order, but all that is by edge out of order."""
    loads = [each for each in program.instructions if each.op == "load" and each.width >= WIDE]
    read = [program.operands[each.parameters[0]] for each in loads]
    widest_store = max(program.instructions[result.value].width for result in program.results)
    indices = {by for by in read if by >= 0}
    is_better = len(indices) > 1 and BY_EDGE not in read and widest_store < WIDE
    return min(indices) if is_better else BY_EDGE


def _pass(program: Program, by: int, numbers: list[int], outputs: list[_Output]) -> Pass:
    is_one_sum = len(outputs) == 1 and outputs[0].kind == "sum" and outputs[0].by != WHOLE
    weighted_sum = _weighted_sum(program, by, outputs[0]) if is_one_sum else None
    return Pass(by, numbers, _encode(program, by, outputs), weighted_sum)


def _factors(node: Node) -> list[Node]:
    return (
        [factor for each in node.inputs for factor in _factors(each)]
        if node.op == "mul"
        else [node]
    )


def _weighted_sum(program: Program, by: int, output: _Output) -> WeightedSum | None:
    weights, others = [], []
    for factor in _factors(output.node):
        if factor.op == "expand" and factor.parameters[1] == 1:
            weights.append(factor.inputs[0])
        elif factor.op == "constant":
            weights.append(Node("constant", (), 1, factor.parameters))
        else:
            others.append(factor)
    if len(others) != 1 or others[0].op != "load":
        return None
    operand, heads = others[0].parameters[0], max((each.width for each in weights), default=1)
    if program.operands[operand] in (by, WHOLE) or any(w.width not in (1, heads) for w in weights):
        return None
    if not weights:
        return WeightedSum(operand, 1, None)
    product = functools.reduce(Node.__mul__, (expand(w, heads // w.width, 1) for w in weights))
    if product.op == "load" and program.operands[product.parameters[0]] == BY_EDGE:
        return WeightedSum(operand, heads, product.parameters[0])
    store = _Output(product, "store", None, output.dtype)
    return WeightedSum(operand, heads, _encode(program, by, [store]))


def _encode(program: Program, by: int, outputs: list[_Output]) -> Code:
    instructions, values = write_out(output.node for output in outputs)
    code = Code([], [], [], [], [])

    def access(how: int | None) -> int:
        if how == WHOLE:
            return kernel.WHOLE
        if how is None or how == by:
            return kernel.BY_ROW if how is not None and by >= 0 else kernel.BY_ENTRY
        if how not in code.indices:
            code.indices.append(how)
        return code.indices.index(how)

    for op, inputs, width, parameters in instructions:
        numbers = parameters
        if op == "load":
            numbers = len(code.operands), access(program.operands[parameters[0]])
            code.operands.append(parameters[0])
        elif op == "constant":
            numbers = ()
            code.constants.append(float.fromhex(parameters[0]))
        code.instructions.extend(kernel.instruction(op, width, inputs, numbers))
    for value, (_, kind, how, dtype) in zip(values, outputs, strict=True):
        place = access(how) if kind == "store" else kernel.BY_ROW
        code.results.extend(kernel.result(value, kind, place, dtype))
    _require_room(instructions, code, len(outputs))
    return code


def _require_room(instructions: tuple[Instruction, ...], code: Code, num_results: int) -> None:
    if (
        len(instructions) > kernel.MOST_INSTRUCTIONS
        or len(code.operands) > kernel.MOST_OPERANDS
        or len(code.indices) > kernel.MOST_INDICES
        or num_results > kernel.MOST_RESULTS
        or max(each.width for each in instructions) > kernel.WIDEST
    ):
        raise TooLargeError
