"""Missing values count as ones, repeated entries add up, and no cast truncates or wraps a value."""

import operator

import pytest
import torch
from support import (
    FLOATS,
    INTEGERS,
    assert_matches,
    check_derivatives,
    raises_fault,
    random_entries,
    script,
    trace,
)
from torch import Tensor

import fastsparse
from fastsparse import SparseTensor
from fastsparse._ops import diagonal as operators

T = torch.tensor
pytestmark = pytest.mark.filterwarnings("error:.*values")


def repeated(value):
    """A 1 x 1 matrix."""
    index = value.new_zeros(len(value), dtype=torch.int64)
    return SparseTensor(row=index, col=index, value=value)


def block_diag(a, b):
    return torch.cat([torch.cat([a, 0 * a], 1), torch.cat([0 * b, b], 1)])


@pytest.mark.parametrize("value_shape", [(), (2,)])
@pytest.mark.parametrize(
    ("sparse", "dense"),
    [
        *((each, each) for each in (operator.add, operator.sub, operator.mul)),
        (lambda a, b: a.clone().add_(b), operator.add),
        (lambda a, b: fastsparse.cat([a, b], 0), lambda a, b: torch.cat([a, b], 0)),
        (lambda a, b: fastsparse.cat([a, b], 1), lambda a, b: torch.cat([a, b], 1)),
        (lambda a, b: fastsparse.cat([a, b], (0, 1)), block_diag),
    ],
    ids=["add", "sub", "mul", "add_", "rows", "columns", "blocks"],
)
def test_missing_values_count_as_ones(sparse, dense, value_shape, device):
    left, right = (random_entries(4, 3, 12, value_shape) for _ in range(2))
    weighted, pattern = left.sparse(device), right.sparse(device, has_value=False)
    ones = right._replace(value=torch.ones_like(right.value)).dense()
    assert sparse(weighted, pattern).dtype() == torch.float64
    assert_matches(sparse(weighted, pattern).to_dense(), dense(left.dense(), ones))
    assert_matches(sparse(pattern, weighted).to_dense(), dense(ones, left.dense()))
    check_derivatives(
        lambda value: sparse(pattern, weighted.set_value(value, "coo")).to_dense(),
        weighted.storage.value(),
    )


def test_patterns_stay_patterns():
    a = random_entries(5, 5).sparse(has_value=False)
    results = a + a, a * a, fastsparse.cat([a, a], 0), a.set_diag(), a.fill_diag(1.0), a.coalesce()
    assert not any(out.has_value() for out in results)


@pytest.mark.parametrize(("dtype", "number"), [(torch.uint8, 255), (torch.int64, 2**53 + 2)])
def test_ones_beside_integers_are_exact(dtype, number):
    a, index = repeated(T([number], dtype=dtype)), T([[0], [0]])
    pattern = a.set_value(None)
    assert (a + pattern).to_dense().item() == number + 1
    assert (pattern - a).to_dense().item() == 1 - number
    assert pattern.add(a.to_dense()).to_dense().item() == number + 1
    assert fastsparse.cat([a, pattern], 0).to_dense().tolist() == [[number], [1]]
    assert fastsparse.spadd(index, None, index, a.storage.value(), 1, 1)[1].item() == number + 1


@pytest.mark.parametrize("value_shape", [(), (2,)])
def test_a_diagonal_for_a_pattern(value_shape, device):
    entries = random_entries(4, 4, 9, value_shape)
    pattern = entries.sparse(device, has_value=False)
    diagonal = torch.randn(3, *value_shape, dtype=torch.float64)
    expected = entries._replace(value=torch.ones_like(entries.value)).dense()
    expected[range(3), range(1, 4)] = diagonal
    assert_matches(pattern.set_diag(diagonal.to(device), 1).to_dense(), expected)
    check_derivatives(lambda values: pattern.set_diag(values, 1).to_dense(), diagonal.to(device))
    check_derivatives(lambda number: pattern.fill_diag(number).to_dense(), T(1.0).double())


@pytest.mark.parametrize("number", [2, 2.0, 0.5, -1, 300, 2**40, float("inf")])
@pytest.mark.parametrize("dtype", [None, torch.bool, torch.uint8, torch.int8, torch.int32], ids=str)
def test_any_number_fits_the_diagonal(number, dtype, device):
    adj = SparseTensor.from_dense(T([[0, 1], [0, 1]], dtype=dtype, device=device), bool(dtype))
    given = T([number, number], device=device)
    for out in adj.fill_diag(number), adj.fill_diag(given[0]), adj.set_diag(given):
        assert out.to_dense().tolist() == [[number, 1], [0, number]]
    assert (adj * number).storage.value().tolist() == [number, number]
    assert (adj * given[0]).storage.value().tolist() == [number, number]


def test_a_number_that_fits_keeps_the_dtype():
    for dtype in FLOATS + INTEGERS:
        assert SparseTensor.eye(2, dtype=dtype).fill_diag(127.0).dtype() == dtype


@pytest.mark.parametrize(
    ("number", "dtype"), [(0.5, torch.int64), (-1, torch.uint8), (2, torch.bool)]
)
def test_a_number_that_a_fixed_dtype_cannot_hold_is_refused(number, dtype):
    adj = SparseTensor.eye(2, dtype=dtype)
    with pytest.raises(ValueError, match="cannot hold"):
        adj.fill_value(number, dtype)
    with pytest.raises(ValueError, match="cannot hold"):
        operators.fill_diag(*adj.csr(), 2, 0, number)


def test_the_operators_drop_no_diagonal():
    pattern = SparseTensor.eye(2, has_value=False).csr()
    with pytest.raises(ValueError, match="value is None"):
        operators.fill_diag(*pattern, 2, 0, 2.0)
    with pytest.raises(ValueError, match="value is None"):
        operators.set_diag(*pattern, 2, 0, T([2.0, 3.0]))


@pytest.mark.parametrize("wide", [T([[300]]), T([[-3]], dtype=torch.int8)], ids=["int64", "int8"])
def test_integers_of_two_dtypes_are_promoted(wide, device):
    narrow, wide = T([[200]], dtype=torch.uint8, device=device), wide.to(device)
    for first, second in (narrow, wide), (wide, narrow):
        a, b, index = repeated(first[0]), repeated(second[0]), first.new_zeros(2, 1).long()
        products = [
            *(a.matmul(second, reduce) for reduce in ("sum", "mean", "min", "max")),
            *(second @ a, a @ b, a * b, a * second, a.clone().mul_(second)),
            a.mul_nnz(second[0], "coo"),
            fastsparse.spmm(index, first[0], 1, 1, second),
        ]
        sums = a + b, a + second, a.clone().add_(second), a.clone().add_nnz_(second[0], "coo")
        assert {out.to_dense().item() for out in products} == {200 * wide.item()}
        assert {out.to_dense().item() for out in sums} == {200 + wide.item()}
        assert (a - second).to_dense().item() == first.item() - second.item()


def test_an_operand_may_exceed_the_range_of_half_values():
    adj = repeated(T([2.0**-10], dtype=torch.float16))
    for out in adj.mul(T([[2.0**20]])), adj.clone().mul_(T([[2.0**20]])):
        assert (out.dtype(), out.to_dense().item()) == (torch.float16, 1024)


def test_sums_and_means_of_integers(device):
    adj = repeated(T([200, 101], dtype=torch.uint8, device=device))
    for dim in 0, 1, None:
        assert (adj.sum(dim).item(), adj.mean(dim).item()) == (301, 150.5)
        assert adj.bool().sum(dim).item() == 2
    assert adj.coalesce("mean").to_dense().item() == 150.5
    assert adj.to_symmetric("mean").to_dense().item() == 150.5


@pytest.mark.parametrize("value_shape", [(), (2, 3)])
@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS, torch.bool, torch.complex64, None], ids=str)
def test_repeated_entries_add_up(dtype, value_shape, device):
    entries = random_entries(4, 5, 40, value_shape if dtype else ())
    value = (entries.value.abs() * 2).floor() if dtype else torch.ones(40)
    entries = entries._replace(value=(value * (1 + 2j) if dtype == torch.complex64 else value))
    adj = entries.sparse(device, dtype, has_value=dtype is not None)
    expected = entries.dense().to(device, dtype)
    torch.testing.assert_close(adj.to_dense(), expected)
    for k in -1, 0, 2:
        torch.testing.assert_close(adj.get_diag(k), expected.diagonal(k).movedim(-1, 0))
    if dtype:
        diagonal = torch.ops.fastsparse.get_diag(*adj.csr(), 5)
        torch.testing.assert_close(diagonal, expected.diagonal().movedim(-1, 0))


@pytest.mark.parametrize("read", [SparseTensor.to_dense, SparseTensor.get_diag])
def test_repeated_entries_accumulate_in_float32_and_take_gradients(read, device):
    for dtype in torch.float16, torch.bfloat16:
        assert read(repeated(torch.ones(4096, dtype=dtype, device=device))).item() == 4096
    adj = random_entries(3, 3, 20).sparse(device)
    check_derivatives(lambda value: read(adj.set_value(value, "coo")), adj.storage.value())
    batch = torch.randn(2, 20, device=device)
    torch.testing.assert_close(
        torch.vmap(lambda value: read(adj.set_value(value, "coo")))(batch),
        torch.stack([read(adj.set_value(value, "coo")) for value in batch]),
    )


def test_a_nan_beside_the_diagonal_stays_there():
    adj = SparseTensor.from_dense(T([[1, torch.nan], [torch.inf, 0]]))
    assert adj.get_diag().tolist() == [1, 0]


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("layout", ["csr", "csc"])
def test_torch_gets_every_repeated_entry(layout):
    entries = random_entries(3, 3, 20)
    tensor = getattr(entries.sparse(), f"to_torch_sparse_{layout}_tensor")()
    assert len(tensor.values()) == 20
    assert_matches(tensor @ torch.eye(3).double(), entries.dense())


@pytest.mark.parametrize("reduce", ["sum", "mean", "min", "max"])
@pytest.mark.parametrize("has_value", [False, True])
def test_no_entries_reduce_to_zero(reduce, has_value, device):
    adj = SparseTensor.from_dense(T([[0, 1.0, 0], [0, 0, 0]], device=device), has_value)
    assert getattr(adj, reduce)(1).tolist() == [1, 0]
    assert getattr(adj, reduce)(0).tolist() == [0, 1, 0]
    assert (getattr(adj, reduce)().item(), getattr(adj[1], reduce)().item()) == (1, 0)


def test_an_empty_row_cannot_stand_for_a_column_that_does_not_exist(device):
    adj = SparseTensor.from_dense(T([[0, 1], [0, 0], [1, 0], [0, 0]], device=device))
    assert adj.sample(1, T([0, 1, 2])).tolist() == [[1], [1], [0]]
    assert adj.random_walk(T([2]), 3).tolist() == [[2, 0, 1, 1]]
    with raises_fault(IndexError, "3"):
        adj.sample(1)
    with raises_fault(IndexError, "3"):
        adj.random_walk(T([3]), 2)


def program(index: Tensor, value: Tensor, diagonal: Tensor) -> list[Tensor]:
    size = diagonal.size(0)
    pattern = SparseTensor(index[0], None, index[1], None, (size, size), False, False)
    adj = SparseTensor(index[0], None, index[1], value, (size, size), False, False)
    return [
        adj.to_dense(None),
        adj.get_diag(-1),
        adj.add(pattern).sum(1),
        fastsparse.cat([pattern, adj], 0).sum(0),
        pattern.set_diag(diagonal, 0).sum(1),
        pattern.fill_diag(2.0, 0).sum(1),
        adj.type(torch.int8, False).fill_diag(0.5, 0).sum(1),
        adj.type(torch.int8, False).fill_diag(200.0, 0).sum(1),
        pattern.max(1),
    ]


class Program(torch.nn.Module):
    def forward(self, index, value, diagonal):
        return program(index, value, diagonal)


@pytest.mark.parametrize("how", ["script", "trace", "compile", "export"])
def test_recorded_programs_agree(how):
    def inputs(size, nnz):
        entries = random_entries(size, size, nnz)
        diagonal = torch.randn(size, dtype=torch.float64, requires_grad=True)
        return torch.stack([entries.row, entries.col]), entries.value.requires_grad_(), diagonal

    example = inputs(4, 20)
    run = {
        "script": lambda: script(program),
        "trace": lambda: trace(program, *example),
        "compile": lambda: torch.compile(program, fullgraph=True, backend="aot_eager"),
        "export": lambda: torch.export.export(Program(), example).module(),
    }[how]()
    args = inputs(6, 30) if how == "trace" else inputs(4, 20)
    results = [function(*args) for function in (run, program)]
    torch.testing.assert_close(*results)
    losses = [sum(out.square().sum() for out in result) for result in results]
    torch.testing.assert_close(*(torch.autograd.grad(loss, args[1:]) for loss in losses))


def test_a_compiled_diagonal_follows_a_number_that_changes():
    adj = SparseTensor.eye(2, dtype=torch.int8)
    diagonal = torch.compile(
        lambda number: adj.fill_diag(number).get_diag(),
        fullgraph=True,
        dynamic=True,
        backend="aot_eager",
    )
    for number in 2.0, 2.5, 300.0, 3.0:
        assert diagonal(number).tolist() == [number, number]
