"""Divides a program into passes over the edges, and encodes each for the kernel.

A pass visits the edges in the order of one index, and reduces by that. On a CPU it can also sum by
other indices, which spares computing the messages again.
"""

import functools
from typing import NamedTuple

import torch

from ..._ops import message_program as kernel
from .expressions import BY_EDGE, WHOLE, WIDE, Node, expand, lowered
from .program import MOST_CACHED, Program, write_out


class Code(NamedTuple):
    """The kernel's arguments, with the program's numbers in place of tensors."""

    indices: list[int]  # BY_EDGE stands for the order of the pass
    operands: list[int]
    instructions: list[int]
    constants: list[float]
    results: list[int]
    matrices: dict[int, tuple[int, int, bool]]  # for an operand of a product: q, r, is_transposed
    sizes: dict[int, int]  # for a place in `results`, the index whose size belongs there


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
def passes_of(program: Program, dtypes: tuple[torch.dtype, ...], on_gpu: bool) -> list[Pass] | None:
    """None if the kernel cannot hold some result. `dtypes` are those of the results."""
    has_products = program.has_products()
    if has_products and on_gpu:
        return None
    nodes = program.nodes(lowered)
    outputs = [
        _Output(nodes[value], "store", by, dtype)
        if by == BY_EDGE
        else _Output(nodes[value], reduce, by, program.dtype)
        for (value, by, reduce), dtype in zip(program.results, dtypes, strict=True)
    ]
    indices = [result.by for result in program.results if result.by >= 0]
    first = min(indices) if indices else _order_for_stores(program)
    groups: dict[int, list[int]] = {}
    for number, (_, by, reduce) in enumerate(program.results):
        joins_first = by < 0 or (has_products and reduce == "sum")
        groups.setdefault(first if joins_first else by, []).append(number)

    def passes(by: int, numbers: list[int]) -> list[Pass]:
        try:
            return [_pass(program, by, numbers, [outputs[number] for number in numbers], on_gpu)]
        except TooLargeError:
            if (half := len(numbers) // 2) == 0:
                raise
        return passes(by, numbers[:half]) + passes(by, numbers[half:])

    try:
        return [each for by, numbers in groups.items() for each in passes(by, numbers)]
    except TooLargeError:
        return None


def _order_for_stores(program: Program) -> int:
    """Going by an index reads its rows in order, but all that is by edge out of order."""
    loads = [each for each in program.instructions if each.op == "load" and each.width >= WIDE]
    read = [program.operands[each.parameters[0]] for each in loads]
    widest_store = max(program.instructions[result.value].width for result in program.results)
    indices = {by for by in read if by >= 0}
    is_better = len(indices) > 1 and BY_EDGE not in read and widest_store < WIDE
    return min(indices) if is_better else BY_EDGE


def _pass(
    program: Program, by: int, numbers: list[int], outputs: list[_Output], on_gpu: bool
) -> Pass:
    is_one_sum = len(outputs) == 1 and (outputs[0].kind, outputs[0].by) == ("sum", by)
    weighted_sum = _weighted_sum(program, by, outputs[0], on_gpu) if is_one_sum else None
    return Pass(by, numbers, _encode(program, by, outputs, on_gpu), weighted_sum)


def _factors(node: Node) -> list[Node]:
    return (
        [factor for each in node.inputs for factor in _factors(each)]
        if node.op == "mul"
        else [node]
    )


def _weighted_sum(program: Program, by: int, output: _Output, on_gpu: bool) -> WeightedSum | None:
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
    return WeightedSum(operand, heads, _encode(program, by, [store], on_gpu))


def _without_matrix(node: Node) -> Node:
    """The kernel reads a matrix from its operand, and not from a value."""
    if node.op != "product":
        return node
    a, matrix = node.inputs
    return Node("product", (a,), node.width, (*matrix.parameters, *node.parameters[:3]))


def _encode(program: Program, by: int, outputs: list[_Output], on_gpu: bool) -> Code:
    roots = [each.node.inputs if each.node.op == "outer" else [each.node] * 2 for each in outputs]
    instructions, values = write_out((node for pair in roots for node in pair), _without_matrix)
    code = Code([], [], [], [], [], {}, {})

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
        elif op == "product":
            numbers = len(code.operands), *parameters[1:3]
            code.matrices[len(code.operands)] = parameters[1:]
            code.operands.append(parameters[0])
        elif op == "constant":
            numbers = ()
            code.constants.append(float.fromhex(parameters[0]))
        code.instructions.extend(kernel.instruction(op, width, inputs, numbers))
    for value, other, (node, kind, how, dtype) in zip(
        values[::2], values[1::2], outputs, strict=True
    ):
        if node.op == "outer":
            result = kernel.result(value, "outer", kernel.WHOLE, dtype, other, node.parameters[0])
        else:  # on a GPU, the rows of a total are added up afterwards
            place = kernel.BY_ROW if how == WHOLE and on_gpu else access(how)
            result = kernel.result(value, kind, place, dtype, 0, 1)
        code.results.extend(result)
        if kind == "sum" and how is not None and how >= 0:
            code.sizes[len(code.results) - 1] = how
    needs = kernel.Limits(len(instructions), len(code.operands), len(code.indices), len(outputs))
    if not fits_kernel(needs, on_gpu):
        raise TooLargeError
    return code


def fits_kernel(needs: kernel.Limits, on_gpu: bool) -> bool:
    limits = kernel.CUDA_LIMITS if on_gpu else kernel.CPU_LIMITS
    return all(need <= most for need, most in zip(needs, limits, strict=True))
