import itertools

import pytest
import torch
from support import assert_matches, check_derivatives, raises_fault

from fastsparse import spline_basis, spline_conv, spline_weighting
from fastsparse._ops import spline_tiles

T = torch.tensor
SIZES, IS_OPEN = T([5, 4]), T([1, 0], dtype=torch.uint8)


def randn(*shape):
    return torch.randn(*shape, dtype=torch.float64)


def cardinal(t, degree):
    """The B-spline on [0, degree + 1), by the recursion of Cox and de Boor."""
    if degree == 0:
        return ((t >= 0) & (t < 1)).double()
    return (t * cardinal(t, degree - 1) + (degree + 1 - t) * cardinal(t - 1, degree - 1)) / degree


def dense_basis(pseudo, degree):
    """(E, 20): the value of every control point's spline."""
    per_axis = []
    for coordinate, size, is_open in zip(pseudo.T, SIZES.tolist(), IS_OPEN.tolist(), strict=True):
        offset = coordinate[:, None] * (size - degree * is_open) + degree - torch.arange(size)
        per_axis.append(cardinal(offset if is_open else offset.remainder(size), degree))
    return (per_axis[1][:, :, None] * per_axis[0][:, None]).flatten(1)


def dense_conv(x, edge_index, pseudo, weight, degree):
    target, source = edge_index
    messages = torch.einsum("ek,ei,kio->eo", dense_basis(pseudo, degree), x[source], weight)
    total = x.new_zeros(len(x), weight.size(2)).index_add(0, target, messages)
    return total / target.bincount(minlength=len(x)).clamp(min=1)[:, None]


@pytest.mark.parametrize("degree", [1, 2, 3])
def test_basis(degree):
    pseudo = torch.cat([torch.rand(30, 2), T(list(itertools.product([0.0, 1.0], repeat=2)))])
    basis, index = spline_basis(pseudo.double(), SIZES, IS_OPEN, degree)
    actual = basis.new_zeros(34, 20).scatter_add(1, index, basis)
    assert_matches(actual, dense_basis(pseudo.double(), degree))
    check_derivatives(lambda p: spline_basis(p, SIZES, IS_OPEN, degree)[0], pseudo[:4].double())


@pytest.mark.parametrize("degree", [1, 2, 3])
def test_an_open_axis_does_not_wrap_around(degree):
    pseudo = torch.cat([2 * randn(60, 2), T([[1e30, 0.5], [-1e30, 0.5]])])
    basis, index = spline_basis(pseudo, SIZES, IS_OPEN, degree)
    assert_matches(
        basis.new_zeros(62, 20).scatter_add(1, index, basis), dense_basis(pseudo, degree)
    )


@pytest.mark.parametrize(("num_in", "num_out"), [(1, 5), (3, 1), (9, 7)])
def test_weighting_and_its_gradients(device, num_in, num_out, monkeypatch):
    monkeypatch.setattr(spline_tiles, "_CPU_BLOCK_ELEMENTS", 1)  # several blocks
    index, grad = torch.randint(5, (70, 4)), randn(70, num_out)
    x, weight, basis = randn(70, num_in), randn(6, num_in, num_out), randn(70, 4)
    inputs = [each.requires_grad_() for each in (x, weight, basis)]
    expected = torch.einsum("es,ei,esio->eo", basis, x, weight[index])
    actual = spline_weighting(*(each.to(device) for each in (*inputs, index.int())))
    assert_matches(actual, expected)
    torch.testing.assert_close(
        torch.autograd.grad(actual, inputs, grad.to(device)),
        torch.autograd.grad(expected, inputs, grad),
    )


def test_weighting_has_higher_derivatives():
    index = torch.randint(3, (5, 2))
    check_derivatives(
        lambda *inputs: spline_weighting(*inputs, index), randn(5, 2), randn(3, 2, 4), randn(5, 2)
    )


@pytest.mark.parametrize("num_edges", [0, 6, 90])  # the last multiplies nodes, not edges
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_conv(device, num_edges, dtype):
    edge_index = torch.randint(8, (2, num_edges))
    x, pseudo, weight = (
        t.to(dtype) for t in (randn(9, 3), torch.rand(num_edges, 2), randn(20, 3, 4))
    )
    expected = dense_conv(x.double(), edge_index, pseudo.double(), weight.double(), 2)
    arguments = (each.to(device) for each in (x, edge_index.int(), pseudo, weight, SIZES, IS_OPEN))
    assert_matches(spline_conv(*arguments, 2), expected)


@pytest.mark.parametrize("num_edges", [3, 30])
def test_conv_has_higher_derivatives(num_edges):
    edge_index = torch.randint(4, (2, num_edges))

    def conv(x, pseudo, weight, root_weight, bias):
        return spline_conv(
            x, edge_index, pseudo, weight, SIZES, IS_OPEN, 3, True, root_weight, bias
        )

    pseudo = torch.rand(num_edges, 2, dtype=torch.float64)
    check_derivatives(conv, randn(4, 2), pseudo, randn(20, 2, 3), randn(2, 3), randn(3))


def test_a_wider_bias_does_not_widen_the_result():
    spline = torch.rand(2, 1), torch.ones(2, 1, 1), torch.tensor([2]), torch.tensor([True])
    out = spline_conv(torch.ones(2, 1), torch.eye(2).long(), *spline, bias=torch.ones(1).double())
    torch.testing.assert_close(out, torch.full([2, 1], 2.0))


def test_coordinates_outside_the_range_give_valid_indices():
    basis, index = spline_basis(T([[-0.3, 7.0], [torch.nan, 1e30]]), SIZES, IS_OPEN, 1)
    assert ((index >= 0) & (index < 20)).all()
    assert basis.isnan().tolist() == [[False] * 4, [True] * 4]


def test_bad_arguments(device):
    x, weight = torch.ones(2, 3, device=device), torch.ones(4, 3, 1, device=device)
    index = T([[0, 1, 2], [3, 4, 0]], device=device)
    with raises_fault(IndexError, "is 4"):
        spline_weighting(x, weight, x, index)
    with pytest.raises(ValueError, match="weight has shape"):
        spline_weighting(x[:, :2], weight, x, index)
    with pytest.raises(ValueError, match="degree is 4"):
        spline_basis(torch.rand(1, 2), SIZES, IS_OPEN, 4)
    with pytest.raises(ValueError, match="kernel_size holds 0"):
        spline_basis(torch.rand(1, 2), SIZES * 0, IS_OPEN, 1)
