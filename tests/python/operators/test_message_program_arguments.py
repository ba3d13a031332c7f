"""The native operator checks a message program before any kernel sees it."""

import re
from typing import Any

import pytest
import torch

import fastsparse  # noqa: F401

LOAD, CONSTANT, EXPAND, SUM, SLICE, CONCAT, ADD = 0, 1, 2, 3, 4, 5, 19
BY_ROW, BY_ENTRY, WHOLE = -1, -2, -3
STORE = 3

COL = torch.tensor([1, 0, 1])
X = torch.arange(12.0).view(2, 6)
LOAD_X = [LOAD, 6, 0, 0, 0, 0, 0, 0]


def run(**changes: Any) -> list[torch.Tensor]:
    arguments = {
        "rowptr": torch.tensor([0, 2, 3]),
        "num_entries": 3,
        "indices": [COL],
        "operands": [X],
        "code": LOAD_X,
        "constants": [],
        "results": [0, 0, BY_ROW, 0],
        "float64": False,
    }
    return torch.ops.fastsparse._message_program(**(arguments | changes))


@pytest.mark.parametrize(
    "x", [X, X.t().contiguous().t(), X.repeat(1, 2)[:, 3:9], X[:1].expand(2, 6), X.byte()]
)
def test_operands_have_any_strides(x: torch.Tensor) -> None:
    total, stored = run(
        operands=[x],
        code=[*LOAD_X, CONSTANT, 6, 0, 0, 0, 0, 0, 0, ADD, 6, 0, 1, 0, 0, 0, 0],
        constants=[0.5],
        results=[2, 0, BY_ROW, 1, 2, STORE, BY_ENTRY, 2],
        float64=True,
    )
    messages = x.double()[COL] + 0.5
    torch.testing.assert_close(total, torch.stack([messages[:2].sum(0), messages[2]]))
    torch.testing.assert_close(stored, messages.half())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"indices": [COL[:2]]}, "indices[0] has 2 elements, but there are 3 entries"),
        ({"indices": [COL] * 9}, "indices has 9 elements, but it may have at most 8"),
        ({"indices": [COL + 1]}, "indices[0][0] is 2, outside the valid range [0, 1]"),
        ({"rowptr": torch.tensor([0, 2, 2])}, "rowptr[2] is 2, but it must be 3"),
        ({"operands": [X[0]]}, "operands[0] has 1 dimensions"),
        ({"operands": [X.long()]}, "operands[0] has dtype Long"),
        ({"operands": [X[:, :5]]}, "operands[0] has width 5, but instruction 0 has width 6"),
        ({"operands": []}, "instruction 0 has operand 0, outside"),
        ({"code": LOAD_X[:7]}, "code has 7 elements, but it must have a multiple of 8"),
        ({"code": LOAD_X * 161}, "it may have at most 1280"),
        ({"code": [30, *LOAD_X[1:]]}, "has opcode 30, outside the valid range [0, 29]"),
        ({"code": [LOAD, 0, 0, 0, 0, 0, 0, 0]}, "has width 0, outside the valid range [1, 16384]"),
        ({"code": [LOAD, 6, 0, 0, 0, 0, 1, 0]}, "has access 1, outside the valid range [-3, 0]"),
        ({"code": [LOAD, 6, 0, 0, 0, 0, BY_ENTRY, 0]}, "has 2 rows, but instruction 0 reads 3"),
        ({"code": [LOAD, 6, 0, 0, 0, 0, BY_ROW, 0], "operands": [X[:1]]}, "0 reads 2"),
        ({"code": [LOAD, 6, 0, 0, 0, 0, WHOLE, 0], "operands": [X[:0]]}, "0 reads 1"),
        ({"code": [*LOAD_X, ADD, 6, 0, 1, 0, 0, 0, 0]}, "instruction 1 has input 1, outside"),
        ({"code": [*LOAD_X, ADD, 7, 0, 0, 0, 0, 0, 0]}, "width 7, but value 0 has width 6"),
        ({"code": [*LOAD_X, EXPAND, 13, 0, 0, 0, 2, 3, 0]}, "call for a multiple of 6"),
        ({"code": [*LOAD_X, SUM, 2, 0, 0, 0, 4, 1, 0]}, "needs an input of width 8"),
        ({"code": [*LOAD_X, SLICE, 4, 0, 0, 0, 3, 2, 2]}, "r 2, outside the valid range [0, 1]"),
        ({"code": [*LOAD_X, CONCAT, 10, 0, 0, 0, 3, 2, 0]}, "needs an input of width 4"),
        ({"code": [CONSTANT, *LOAD_X[1:]]}, "is a constant, but constants has no more"),
        ({"constants": [1.0]}, "constants has 1 elements, but code uses 0"),
        ({"results": [1, 0, BY_ROW, 0]}, "result 0 has value 1, outside"),
        ({"results": [0, 4, BY_ROW, 0]}, "result 0 has kind 4, outside"),
        ({"results": [0, 0, BY_ENTRY, 0]}, "a reduction is by row"),
        ({"results": [0, STORE, BY_ROW, 0]}, "a store by entry or by an index"),
        ({"results": [0, STORE, 0, 4]}, "result 0 has dtype 4, outside"),
        ({"results": [0, 0, BY_ROW, 1]}, "a reduction has the program's, which is Float"),
    ],
)
def test_a_bad_program_is_refused(changes: dict[str, Any], message: str) -> None:
    with pytest.raises((ValueError, IndexError, RuntimeError), match=re.escape(message)):
        run(**changes)
