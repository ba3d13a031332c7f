"""What a dense matrix leads one to expect: shape, T, scaling, differences and `x @ A`."""

import numpy as np
import pytest
import torch
from support import assert_matches, check_derivatives, random_entries, script

import fastsparse
from fastsparse import SparseTensor

EXPRESSIONS = [
    *("a * 0.5", "2 * a", "np.float32(3) * a", "a * scalar", "scalar * a", "a / 4", "a / scalar"),
    *("a / column", "-a", "a - b", "a - a * 3", "a.T"),
]


@pytest.mark.parametrize("expression", EXPRESSIONS)
@pytest.mark.parametrize("dtype", [torch.float64, torch.int32, None], ids=str)
def test_arithmetic(expression, dtype, device):
    a, b = (random_entries(unique=True) for _ in range(2))
    a = a._replace(value=a.value * 9).sparse(device, dtype, has_value=dtype is not None)
    names = {"a": a, "b": b.sparse(device), "column": torch.rand(7, 1, device=device) + 1}
    names["scalar"] = torch.tensor(1.5)
    dense = {name: each.to_dense().double().cpu() for name, each in names.items()}
    actual = eval(expression, names | {"np": np}).to_dense()
    assert_matches(actual, eval(expression, dense | {"np": np}), rtol=1e-6, atol=1e-6)


def test_scaling_in_place_and_by_a_parameter():
    entries = random_entries(unique=True)
    matrix = same = entries.sparse()
    matrix *= 3
    assert matrix is same
    assert_matches(matrix.to_dense(), entries.dense() * 3)
    check_derivatives(lambda s: (s * matrix - matrix / s).to_dense(), torch.tensor(2.0).double())


@pytest.mark.parametrize("shape", [(7,), (3, 7), (2, 3, 7), (0, 7)], ids=str)
def test_dense_times_sparse(shape, device):
    entries, x = random_entries(), torch.randn(shape, dtype=torch.float64)
    matrix = entries.sparse(device)
    assert_matches(x.to(device) @ matrix, x @ entries.dense())
    if x.numel() > 0:
        check_derivatives(
            lambda x, v: x @ matrix.set_value(v, "coo"), x.to(device), matrix.coo()[2]
        )
    with pytest.raises(ValueError, match="last axis must have size 7"):
        x[..., :5].to(device) @ matrix


def sizes_in_a_script(matrix: SparseTensor) -> tuple[int, int]:
    return matrix.shape[1], matrix.T.size(1)


def test_shape():
    matrix = random_entries(value_shape=(2,)).sparse()
    assert matrix.shape == matrix.size() == torch.Size([7, 5, 2])
    assert (torch.ones(1) == matrix) is False
    assert script(sizes_in_a_script)(matrix) == (5, 7)


def test_duplicates_can_be_multiplied(device):
    index, value = torch.tensor([[1, 0, 1, 1], [0, 1, 0, 0]]), torch.tensor([2.0, 3, 0, 5]).double()
    index, value = index.to(device), value.to(device)
    assert fastsparse.coalesce(index, value + 1, 2, 2, op="mul")[1].tolist() == [4, 18]
    check_derivatives(lambda v: fastsparse.coalesce(index, v, 2, 2, "mul")[1], value)


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint16, ">i8"], ids=str)
def test_numpy_indices(dtype):
    entries = random_entries(5, 5, unique=True)
    index = np.stack([entries.row, entries.col]).astype(dtype)[:, ::-1]
    index.flags.writeable = False
    value, expected, chosen = entries.value.flip(0), entries.sparse(), np.array([3, 0, 1], dtype)
    matrix = SparseTensor(row=index[0], col=index[1], value=value, sparse_sizes=(5, 5))
    assert matrix == expected == SparseTensor.from_edge_index(index, value, (5, 5))
    assert SparseTensor(rowptr=matrix.csr()[0].numpy(), col=matrix.csr()[1].numpy()).nnz() == 16
    assert matrix.index_select(0, chosen) == expected[[3, 0, 1]] == matrix[chosen]
    assert (
        matrix.permute(chosen) == expected[[3, 0, 1], [3, 0, 1]] == matrix.saint_subgraph(chosen)[0]
    )
    assert matrix.masked_select(1, np.arange(5) < 2) == expected[:, :2]
    assert_matches(fastsparse.spmm(index, value, 5, 5, torch.eye(5)), entries.dense())


def test_torch_does_not_take_a_matrix_for_a_tensor():
    matrix, x = random_entries().sparse(), torch.randn(5, 2).double().requires_grad_()
    assert not torch.overrides.is_tensor_like(matrix)
    assert torch.autograd.gradcheck(lambda a, x: a @ x, (matrix, x))
