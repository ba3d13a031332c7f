import operator

import pytest
import torch
from support import assert_matches, check_derivatives, random_entries, script
from torch import Tensor

import fastsparse
from fastsparse import SparseTensor

T = torch.tensor
OPERATORS = [(operator.add, operator.iadd), (operator.mul, operator.imul)]


@pytest.mark.parametrize(("plain", "in_place"), OPERATORS)
@pytest.mark.parametrize("shape", [(7, 1), (1, 5)])
def test_a_dense_operand_changes_only_the_entries(shape, plain, in_place, device):
    entries, other = random_entries(unique=True), torch.randn(shape, dtype=torch.float64)
    matrix, is_stored = entries.sparse(device), entries.dense() != 0
    expected, on_device = plain(entries.dense(), other) * is_stored, other.to(device)
    assert_matches(plain(matrix, on_device).to_dense(), expected)
    assert_matches(plain(on_device, matrix).to_dense(), expected)
    ones = matrix.set_value(None)
    assert_matches(plain(ones, on_device).to_dense(), plain(1, other) * is_stored)
    value = matrix.storage.value()
    assert in_place(matrix, on_device) is matrix
    assert matrix.storage.value() is value
    assert_matches(matrix.to_dense(), expected)


@pytest.mark.parametrize(("plain", "in_place"), OPERATORS)
def test_two_sparse_operands(plain, in_place, device):
    left, right = random_entries(7, 4), random_entries(5, 6)
    expected = plain(*(each._replace(sizes=(7, 6)).dense() for each in (left, right)))
    matrix, other = left.sparse(device), right.sparse(device, index_dtype=torch.int32)
    out = plain(matrix, other)
    assert out.is_coalesced()
    assert_matches(out.to_dense(), expected)
    assert in_place(matrix, other) is matrix
    assert matrix == out
    check_derivatives(
        lambda a, b: plain(
            left._replace(value=a).sparse(), right._replace(value=b).sparse()
        ).to_dense(),
        left.value,
        right.value,
    )


@pytest.mark.parametrize("layout", ["coo", "csc"])
def test_an_operand_for_each_entry(layout, device):
    matrix = random_entries(unique=True).sparse(device)
    dense, other = matrix.to_dense(), matrix.csc()[2] if layout == "csc" else matrix.storage.value()
    assert torch.equal(matrix.add_nnz(other, layout).to_dense(), 2 * dense)
    assert torch.equal(matrix.mul_nnz(other, layout).to_dense(), dense * dense)
    assert torch.equal(matrix.clone().mul_nnz_(T(2), layout).to_dense(), 2 * dense)
    pattern = matrix.set_value(None).mul_nnz_(other, layout).add_nnz_(other, layout)
    assert torch.equal(pattern.to_dense(), 2 * dense)
    assert torch.equal(matrix.to_dense(), dense)


@pytest.mark.filterwarnings("error:.*layout")
@pytest.mark.parametrize("name", ["add_nnz", "add_nnz_", "mul_nnz", "mul_nnz_"])
@pytest.mark.parametrize(
    ("value", "number", "dtype"),
    [
        (None, 3, torch.float32),
        (T([1.0, 2.0], dtype=torch.float64), 0.1, torch.float64),
        (T([[1.0, 2.0], [3.0, 4.0]]), 2, torch.float32),
        (T([-0.5, -0.25], dtype=torch.float16), 1e-3, torch.float16),
        (T([1, 2], dtype=torch.int32), 2, torch.int32),
        (T([1, 2]), 0.5, torch.float32),
        (T([1, 2], dtype=torch.uint8), -300, torch.int64),
    ],
)
def test_a_number_for_every_entry(name, value, number, dtype, device):
    given = torch.ones(2).double() if value is None else value.double()
    expected = (given + number if "add" in name else given * number).to(device, dtype)
    for layout in None, "csc":
        matrix = SparseTensor(row=T([0, 1]), col=T([1, 0]), value=value).clone().to(device)
        result = getattr(fastsparse, name)(matrix, number, layout)
        torch.testing.assert_close(result.storage.value(), expected)
        assert (result is matrix) == name.endswith("_")


def test_a_number_for_every_entry_under_the_compilers():
    def affine(matrix: SparseTensor, x: Tensor) -> Tensor:
        return matrix.mul_nnz(2.0).add_nnz(0.5).matmul(x)

    matrix, x = SparseTensor.eye(2), torch.ones(2, 1)
    assert torch.compile(affine, fullgraph=True, backend="eager")(matrix, x).equal(2.5 * x)
    assert script(affine)(matrix, x).equal(2.5 * x)


def test_an_operand_for_each_entry_broadcasts():
    matrix, per_head = (
        random_entries(value_shape=(1,)).sparse(),
        torch.randn(3, dtype=torch.float64),
    )
    expected = matrix.storage.value() * per_head
    assert torch.equal(matrix.mul_nnz(per_head, "csc").storage.value(), expected)


def test_bad_operands():
    matrix = random_entries().sparse()
    with pytest.raises(TypeError, match="mul_nnz"):
        matrix + 2
    with pytest.raises(ValueError, match=r"\[7, 1, ...\]"):
        matrix + torch.ones(7)


def polynomial(a: SparseTensor, x: Tensor) -> Tensor:
    square = fastsparse.matmul(a, a)
    out = fastsparse.add(fastsparse.mul(a, square), fastsparse.add(a, x[:, :1]))
    return fastsparse.matmul(out, x, "mean")


def test_overloads_script():
    matrix, x = random_entries(5, 5).sparse(), torch.randn(5, 2, dtype=torch.float64)
    assert torch.equal(script(polynomial)(matrix, x), polynomial(matrix, x))
    assert_matches((matrix @ matrix).to_dense(), matrix.coalesce().to_dense().matrix_power(2))
    assert matrix.matmul(matrix) == matrix @ matrix


def test_statistics():
    matrix = SparseTensor.from_dense(T([[2, 0, 0, -1], [0, 0, 0, 0], [5, 3, 0, 4]]))
    assert (matrix.density(), matrix.sparsity()) == pytest.approx((5 / 12, 7 / 12))
    assert (matrix.avg_row_length(), matrix.avg_col_length()) == (5 / 3, 5 / 4)
    assert (matrix.bandwidth(), matrix.avg_bandwidth()) == (3, 1.4)
    assert matrix.bandwidth_proportion(1) == 0.6
    empty = matrix[:0]
    assert (empty.density(), empty.bandwidth(), empty.avg_bandwidth()) == (0, 0, 0)


@pytest.mark.parametrize("reduce", ["sum", "mean"])
def test_repeated_entries_become_symmetric_to_the_bit(reduce, device):
    row, col = torch.randint(6, (2, 400), device=device)
    matrix = SparseTensor(row=row, col=col, value=torch.randn(400, device=device))
    assert matrix.to_symmetric(reduce).is_symmetric()


def test_equality_and_symmetry(device):
    matrix = random_entries(5, 5).sparse(device)
    assert matrix == matrix.clone()
    for other in [matrix.set_value(None), matrix.fill_value(1), matrix.sparse_resize((5, 6)), 1]:
        assert matrix != other
    assert not matrix.is_symmetric()
    symmetric = matrix.to_symmetric()
    assert symmetric.is_symmetric()
    assert not (symmetric * torch.rand(5, 1, device=device)).is_symmetric()


def test_casts_and_shared_memory():
    matrix = random_entries().sparse()
    for name in "bfloat16 half float double bool byte char short int long".split():  # noqa: SIM905
        assert getattr(matrix, name)().dtype() == getattr(torch.ones(1), name)().dtype
    assert not matrix.is_shared()
    assert matrix.share_memory_().is_shared()
