"""A gradient or a weight is used or refused, and never dropped."""

import pytest
import torch
from support import assert_matches, check_derivatives, random_entries

import fastsparse
from fastsparse import SparseTensor

T = torch.tensor
HALVES = T([[0, 0.5], [1.5, 0]])


def randn(*shape):
    return torch.randn(shape, dtype=torch.float64)


@pytest.mark.parametrize(
    "use",
    [
        lambda adj, x, number: fastsparse.dot_attention(adj, x, x, x, number),
        lambda adj, x, number: adj.fill_diag(number) @ x,
        lambda adj, x, number: adj.fill_value(number, torch.float64) @ x,
    ],
    ids=["scale", "fill_diag", "fill_value"],
)
def test_a_learned_number_is_trained(use):
    adj, x = random_entries(5, 5).sparse(), randn(5, 2)
    assert_matches(use(adj, x, T(0.5, dtype=torch.float64)), use(adj, x, 0.5))
    check_derivatives(lambda number: use(adj, x, number), randn())


@pytest.mark.parametrize("name", ["negative_slope", "dropout", "eps"])
def test_a_learned_number_that_cannot_be_trained_is_refused(name):
    adj, x = random_entries(5, 5).sparse(), randn(5)

    def use(number):
        if name == "eps":
            return fastsparse.scatter_logsumexp(x, torch.arange(5), eps=number)
        return fastsparse.gat_attention(adj, x, x, x[:, None], **{name: number})

    assert torch.equal(use(T(0.0)), use(0.0))
    with pytest.raises(TypeError, match=name):
        use(T(0.0, requires_grad=True))
    with pytest.raises(TypeError, match=name):
        torch.func.jvp(use, (T(0.0),), (T(1.0),))


@pytest.mark.parametrize(
    "name",
    [f"scatter_{how}" for how in ("sum", "mean", "mul", "min", "max", "logsumexp", "std")]
    + [f"segment_{how}_coo" for how in ("sum", "mean", "min", "max")],
)
def test_what_out_holds_takes_its_gradient(name):
    def reduce(src, prior):
        result = getattr(fastsparse, name)(src, T([0, 0, 1, 1, 3, 3]), out=prior * 1)
        return result[0] if isinstance(result, tuple) else result

    check_derivatives(reduce, randn(6), T([9, 0.01, 1, 0.02], dtype=torch.float64))


@pytest.mark.parametrize("reduce", ["sum", "mean", "min", "max"])
@pytest.mark.parametrize("dtype", [torch.int64, torch.uint8])
def test_fractional_weights_times_whole_features(reduce, dtype, device):
    adj = SparseTensor.from_dense(HALVES.to(device))
    assert_matches(adj.matmul(torch.eye(2, device=device).to(dtype), reduce), HALVES)
    assert adj.matmul(torch.eye(2, device=device).to(dtype), reduce).dtype == torch.float32


@pytest.mark.parametrize("name", ["mul", "mul_", "add", "add_", "mul_nnz", "add_nnz_"])
def test_whole_weights_and_a_fractional_operand(name):
    adj, operand = SparseTensor.eye(2, dtype=torch.int64), T([0.5, 1.5], requires_grad=True)
    args = (operand, "coo") if "nnz" in name else (operand[:, None],)
    result = getattr(adj, name)(*args).get_diag()
    assert_matches(result, operand + ("add" in name))
    assert torch.autograd.grad(result.sum(), operand)[0].tolist() == [1, 1]


@pytest.mark.parametrize("masked", ["row", "all columns of a row"])
def test_derivatives_beside_a_fully_masked_row(masked):
    adj = SparseTensor.from_dense(T([[1, 1, 1], [0, 1, 0], [1, 0, 1]]))
    mask = T([0, -torch.inf, 0], dtype=torch.float64)
    masks = (mask, 0) if masked == "row" else (0, mask)

    def attend(of_row, of_col, v):
        return fastsparse.gat_attention(adj, of_row + masks[0], of_col + masks[1], v)

    inputs = [x.requires_grad_() for x in (randn(3), randn(3), randn(3, 2))]
    check_derivatives(attend, *inputs)
    by_func = torch.func.grad(lambda *args: attend(*args).square().sum(), (0, 1, 2))(*inputs)
    torch.testing.assert_close(by_func, torch.autograd.grad(attend(*inputs).square().sum(), inputs))
