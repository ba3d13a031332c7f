"""The native operator checks a message program before any kernel sees it."""

import re
from typing import Any

import pytest
import torch

from fastsparse._ops.message_program import CPU_LIMITS

LOAD, CONSTANT, EXPAND, SUM, SLICE, CONCAT, PRODUCT, ADD = 0, 1, 2, 3, 4, 5, 6, 20
BY_ROW, BY_ENTRY, WHOLE = -1, -2, -3
MAX, STORE, OUTER = 2, 3, 4

COL = torch.tensor([1, 0, 1])
X = torch.arange(12.0).view(2, 6)
LOAD_X = [LOAD, 6, 0, 0, 0, 0, 0, 0]
W = torch.arange(15.0).view(3, 5) - 7
TIMES_W = [PRODUCT, 10, 0, 0, 0, 1, 3, 5]


def arguments(**changes: Any) -> dict[str, Any]:
    return {
        "rowptr": torch.tensor([0, 2, 3]),
        "num_entries": 3,
        "indices": [COL],
        "operands": [X],
        "code": LOAD_X,
        "constants": [],
        "results": [0, 0, BY_ROW, 0, 0, 0],
        "float64": False,
    } | changes


def run(**changes: Any) -> list[torch.Tensor]:
    return torch.ops.fastsparse._message_program(**arguments(**changes))


@pytest.mark.parametrize(
    "x", [X, X.t().contiguous().t(), X.repeat(1, 2)[:, 3:9], X[:1].expand(2, 6), X.byte()]
)
def test_operands_have_any_strides(x: torch.Tensor) -> None:
    total, stored = run(
        operands=[x],
        code=[*LOAD_X, CONSTANT, 6, 0, 0, 0, 0, 0, 0, ADD, 6, 0, 1, 0, 0, 0, 0],
        constants=[0.5],
        results=[2, 0, BY_ROW, 1, 0, 0, 2, STORE, BY_ENTRY, 2, 0, 0],
        float64=True,
    )
    messages = x.double()[COL] + 0.5
    torch.testing.assert_close(total, torch.stack([messages[:2].sum(0), messages[2]]))
    torch.testing.assert_close(stored, messages.half())


def product(matrix: torch.Tensor, instruction: list[int] = TIMES_W) -> dict[str, Any]:
    return {"operands": [X, matrix], "code": LOAD_X + instruction}


SUMS = [*(1, 0, 0, 0, 0, 4), *(1, 0, WHOLE, 0, 0, 0), *(0, OUTER, WHOLE, 0, 1, 3)]


@pytest.mark.parametrize(
    "w",
    [W, W.t().contiguous().t().half(), W.repeat(2, 2)[::2, ::2].double(), W[:1, :1].expand(3, 5)],
)
def test_a_matrix_has_any_strides_and_floating_dtype(w: torch.Tensor) -> None:
    by_col, total, outer = run(**product(w), results=SUMS)
    inputs = X[COL].view(6, 3)
    messages = (inputs @ w.float()).view(3, 10)
    assert torch.equal(by_col, torch.zeros(4, 10).index_add(0, COL, messages))
    assert torch.equal(total, messages.sum(0, keepdim=True))
    assert torch.equal(outer, inputs.t() @ messages.view(6, 5))


def test_a_strided_operand_is_both_loaded_and_a_matrix() -> None:
    x = torch.arange(36.0).view(6, 6).t()
    code = [CONSTANT, *LOAD_X[1:], PRODUCT, 6, 0, 0, 0, 0, 6, 6, *LOAD_X]
    code += [PRODUCT, 6, 2, 0, 0, 0, 6, 6]
    results = [1, STORE, BY_ENTRY, 0, 0, 0, 3, STORE, BY_ENTRY, 0, 0, 0]
    sums, products = run(operands=[x], code=code, constants=[1.0], results=results)
    assert torch.equal(sums, x.sum(0).expand(3, 6))
    assert torch.equal(products, x[COL] @ x)


def test_fake_results_have_the_real_shapes() -> None:
    results = [*SUMS, *(1, MAX, BY_ROW, 0, 0, 0), *(0, STORE, BY_ENTRY, 2, 0, 0)]
    torch.library.opcheck(
        torch.ops.fastsparse._message_program.default,
        (),
        arguments(**product(W), results=results),
        test_utils="test_faketensor",
    )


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
        ({"code": LOAD_X * (CPU_LIMITS.instructions + 1)}, "it may have at most 16384"),
        ({"operands": [X] * (CPU_LIMITS.operands + 1)}, "it may have at most 128"),
        ({"results": [0, 0, BY_ROW, 0, 0, 0] * (CPU_LIMITS.results + 1)}, "at most 384"),
        ({"code": [31, *LOAD_X[1:]]}, "has opcode 31, outside the valid range [0, 30]"),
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
        ({"code": LOAD_X + TIMES_W}, "instruction 1 has operand 1, outside"),
        (product(W.t()), "operands[1] has shape (5, 3), but instruction 1 needs (3, 5)"),
        (product(W.byte()), "operands[1] has dtype Byte, but instruction 1 needs a floating"),
        (product(W[:0], [PRODUCT, 10, 0, 0, 0, 1, 0, 5]), "instruction 1 has q 0, outside"),
        (product(W, [PRODUCT, 11, *TIMES_W[2:]]), "call for a multiple of 5"),
        (product(W, [PRODUCT, 5, *TIMES_W[2:]]), "needs an input of width 3"),
        ({"results": [0, 0, BY_ROW, 0]}, "has 4 elements, but it must have a multiple of 6"),
        ({"results": [1, 0, BY_ROW, 0, 0, 0]}, "result 0 has value 1, outside"),
        ({"results": [0, 5, BY_ROW, 0, 0, 0]}, "result 0 has kind 5, outside"),
        ({"results": [0, 0, BY_ENTRY, 0, 0, 0]}, "a sum is by row, by an index or whole"),
        ({"results": [0, MAX, 0, 0, 0, 2]}, "a minimum or maximum is by row"),
        ({"results": [0, MAX, WHOLE, 0, 0, 0]}, "a minimum or maximum is by row"),
        ({"results": [0, STORE, BY_ROW, 0, 0, 0]}, "a store is by entry or by an index"),
        ({"results": [0, STORE, WHOLE, 0, 0, 0]}, "a store is by entry or by an index"),
        ({"results": [0, STORE, 0, 4, 0, 0]}, "result 0 has dtype 4, outside"),
        ({"results": [0, 0, BY_ROW, 1, 0, 0]}, "a reduction has the program's, which is Float"),
        ({"results": [0, OUTER, WHOLE, 1, 0, 6]}, "a reduction has the program's"),
        ({"results": [0, 0, 0, 0, 0, -1]}, "result 0 has num_rows -1, which is negative"),
        ({"results": [0, 0, 0, 0, 0, 1]}, "indices[0][0] is 1, outside the valid range [0, 0]"),
        ({"results": [0, OUTER, BY_ROW, 0, 0, 6]}, "an outer product is whole"),
        ({"results": [0, OUTER, WHOLE, 0, 1, 6]}, "result 0 has other 1, outside"),
        ({"results": [0, OUTER, WHOLE, 0, 0, 0]}, "has num_rows 0, outside the valid range [1, 6]"),
        ({"results": [0, OUTER, WHOLE, 0, 0, 4]}, "has num_rows 4, but value 0 has width 6"),
        (
            product(W) | {"results": [0, OUTER, WHOLE, 0, 1, 2]},
            "sums over 3 runs, but value 1 has width 10",
        ),
    ],
)
def test_a_bad_program_is_refused(changes: dict[str, Any], message: str) -> None:
    with pytest.raises((ValueError, IndexError, RuntimeError), match=re.escape(message)):
        run(**changes)
