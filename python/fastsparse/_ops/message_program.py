"""The kernel of message programs, and its encoding; see csrc/core/problems/message_program.h."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .._runtime.torch_private import bare
from .registration.library import fake

OPCODES = (
    *("load", "constant", "expand", "sum", "slice", "concat"),
    *("neg", "abs", "floor", "sqrt", "exp", "expm1", "log", "log1p"),
    *("sin", "cos", "tanh", "sigmoid", "erf"),
    *("add", "sub", "mul", "div", "pow", "minimum", "maximum", "less", "less_equal", "equal"),
    "where",
)
DTYPES = torch.float32, torch.float64, torch.float16, torch.bfloat16
_KINDS = "sum", "min", "max", "store"

BY_ROW, BY_ENTRY, WHOLE = -1, -2, -3

MOST_INSTRUCTIONS = 160
MOST_OPERANDS = 24
MOST_INDICES = 8
MOST_RESULTS = 12
WIDEST = 1 << 14

# It has no derivatives of its own: those of a program are other programs.
run = bare(torch.ops.fastsparse._message_program.default)


def instruction(op: str, width: int, inputs: Sequence[int], parameters: Sequence[int]) -> list[int]:
    return [OPCODES.index(op), width, *[*inputs, 0, 0, 0][:3], *[*parameters, 0, 0, 0][:3]]


def result(value: int, kind: str, access: int, dtype: torch.dtype) -> list[int]:
    return [value, _KINDS.index(kind), access, DTYPES.index(dtype)]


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
    def empty(value: int, kind: int, _: int, dtype: int) -> Tensor:
        length = num_entries if _KINDS[kind] == "store" else rowptr.numel() - 1
        return rowptr.new_empty(length, code[8 * value + 1], dtype=DTYPES[dtype])

    return [empty(*results[at : at + 4]) for at in range(0, len(results), 4)]
