"""The kernel of message programs, and its encoding; see csrc/core/problems/message_program.h."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .._runtime.torch_private import bare
from .registration.library import fake

OPCODES = (
    *("load", "constant", "expand", "sum", "slice", "concat", "product"),
    *("neg", "abs", "floor", "sqrt", "exp", "expm1", "log", "log1p"),
    *("sin", "cos", "tanh", "sigmoid", "erf"),
    *("add", "sub", "mul", "div", "pow", "minimum", "maximum", "less", "less_equal", "equal"),
    "where",
)
DTYPES = torch.float32, torch.float64, torch.float16, torch.bfloat16
_KINDS = "sum", "min", "max", "store", "outer"
RESULT_SIZE = 6

BY_ROW, BY_ENTRY, WHOLE = -1, -2, -3


class Limits(NamedTuple):
    """How many of each a program may have."""

    instructions: int
    operands: int
    indices: int
    results: int


CPU_LIMITS = Limits(instructions=2048, operands=128, indices=8, results=64)
CUDA_LIMITS = Limits(instructions=160, operands=24, indices=8, results=12)
WIDEST = 1 << 14

# It has no derivatives of its own: those of a program are other programs.
run = bare(torch.ops.fastsparse._message_program.default)


def instruction(op: str, width: int, inputs: Sequence[int], parameters: Sequence[int]) -> list[int]:
    return [OPCODES.index(op), width, *[*inputs, 0, 0, 0][:3], *[*parameters, 0, 0, 0][:3]]


def result(
    value: int, kind: str, access: int, dtype: torch.dtype, other: int = 0, num_rows: int = 0
) -> list[int]:
    return [value, _KINDS.index(kind), access, DTYPES.index(dtype), other, num_rows]


@fake("_message_program")
def _fake(
    rowptr: Tensor,
    num_entries: int,
    indices: list[Tensor],
    operands: list[Tensor],
    code: list[int],
    constants: list[float],
    results: list[int],
    float64: bool,
) -> list[Tensor]:
    def empty(value: int, kind: int, access: int, dtype: int, other: int, num_rows: int) -> Tensor:
        width = code[8 * value + 1]
        if _KINDS[kind] == "store":
            num_rows = num_entries
        elif _KINDS[kind] == "outer":
            width = code[8 * other + 1] // (width // num_rows)
        elif access < 0:
            num_rows = 1 if access == WHOLE else rowptr.numel() - 1
        return rowptr.new_empty(num_rows, width, dtype=DTYPES[dtype])

    return [empty(*results[at : at + RESULT_SIZE]) for at in range(0, len(results), RESULT_SIZE)]
