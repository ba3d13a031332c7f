import pytest
import torch
from support import Entries, assert_matches, check_derivatives, raises_fault, random_entries, script

import fastsparse


def parts(entries, device="cpu"):
    return torch.stack([entries.row, entries.col]).to(device), entries.value.to(device)


def coalesced_dense(index, value, *sizes):
    assert ((index[0] * sizes[1] + index[1]).diff() > 0).all()
    return Entries(*index.cpu(), value.cpu(), sizes).dense()


@pytest.mark.parametrize("dtype", [torch.complex64, torch.bool], ids=str)
def test_a_product_in_a_dtype_without_a_kernel(dtype, device):
    index = torch.tensor([[1, 0, 1], [0, 1, 1]], device=device)
    value, x = torch.tensor([[1j, 0, 2], [0, 3, 0]]).to(dtype), torch.tensor([[1j], [5]]).to(dtype)
    expected = torch.tensor([[[0j], [9]], [[15], [0]]]).to(dtype)
    assert torch.equal(
        fastsparse.spmm(index, value.to(device), None, 2, x.to(device)).cpu(), expected
    )


def test_structure(device):
    entries, other = random_entries(value_shape=(2,)), random_entries(value_shape=(2,))
    left, right, dense = parts(entries, device), parts(other, device), entries.dense()
    assert_matches(coalesced_dense(*fastsparse.coalesce(*left, 7, 5), 7, 5), dense)
    assert_matches(coalesced_dense(*fastsparse.transpose(*left, 7, 5), 5, 7), dense.transpose(0, 1))
    assert torch.equal(fastsparse.transpose(*left, 7, 5, coalesced=False)[0], left[0].flip(0))
    total = fastsparse.spadd(*left, *right, 7, 5)
    assert_matches(coalesced_dense(*total, 7, 5), dense + other.dense())
    assert_matches(coalesced_dense(*fastsparse.eye(3, device=device), 3, 3), torch.eye(3))


@pytest.mark.parametrize("shape", [(5,), (5, 3), (2, 5, 3)])
def test_spmm_promotes(shape, device):
    entries, x = random_entries(), torch.randn(shape)
    out = fastsparse.spmm(*parts(entries, device), 7, 5, x.to(device))
    assert out.dtype == torch.float64
    assert_matches(out, entries.dense() @ x.double())


def test_spmm_derivatives_and_script():
    (index, value), x = parts(random_entries()), torch.randn(5, 2, dtype=torch.float64)
    check_derivatives(lambda v, x: fastsparse.spmm(index, v, 7, 5, x), value, x)
    args = (index, value, 7, 5, x)
    assert torch.equal(fastsparse.spmm(tuple(index), *args[1:]), fastsparse.spmm(*args))
    assert torch.equal(script(fastsparse.spmm)(*args), fastsparse.spmm(*args))


def test_spmm_makes_no_copy_of_x_for_each_entry():
    index, value = parts(random_entries(50, 50, nnz=2000))
    x = torch.randn(50, 256, dtype=torch.float64, requires_grad=True)
    with torch.profiler.profile(profile_memory=True) as profile:
        fastsparse.spmm(index, value.requires_grad_(), 50, 50, x).sum().backward()
    assert 0 < max(event.self_cpu_memory_usage for event in profile.events()) < 2000 * 256


def test_spspmm_takes_any_order(device):
    left, right = random_entries(7, 5), random_entries(5, 4)
    out = fastsparse.spspmm(*parts(left, device), *parts(right, device), 7, 5, 4)
    assert_matches(coalesced_dense(*out, 7, 4), left.dense() @ right.dense())


def test_conversions():
    pytest.importorskip("scipy")
    entries = random_entries()
    index, value = parts(entries)
    restored = fastsparse.from_scipy(fastsparse.to_scipy(index, value, 7, 5))
    torch.testing.assert_close(restored, (index, value))
    restored = fastsparse.from_torch_sparse(fastsparse.to_torch_sparse(index, value, 7, 5))
    assert_matches(coalesced_dense(*restored, 7, 5), entries.dense())


@pytest.mark.parametrize("bad", [[[9], [0]], [[0], [9]], [[0], [-9]]])
def test_bad_indices(bad, device):
    args = (torch.tensor(bad, device=device), torch.ones(1, device=device), 2, 2)
    for function in (fastsparse.coalesce, fastsparse.transpose, fastsparse.to_torch_sparse):
        with raises_fault(IndexError, "9"):
            function(*args)
    with raises_fault(IndexError, "9"):
        fastsparse.spmm(*args, torch.ones(2, 1, device=device))


@pytest.mark.parametrize(
    ("value_shape", "batch"),
    [
        ((4, 4), (4,)),  # as long as the entries and the nodes
        ((2, 4), (2,)),
        ((2, 4), ()),
        ((0, 4), (1,)),
        ((3, 1, 4), (2,)),
        ((2, 1), (2,)),
        ((1,), (2,)),
        ((), ()),
    ],
)
def test_spmm_broadcasts_a_batch_of_values(device, value_shape, batch):
    def product(value, x):
        return fastsparse.spmm(index.to(device), value, 4, 4, x)

    index = torch.tensor([[3, 0, 1, 0], [0, 3, 2, 1]])
    value, x = torch.randn(value_shape).double(), torch.randn(*batch, 4, 3).double()
    dense = value.new_zeros(*value_shape[:-1], 4, 4)
    dense[..., index[0], index[1]] = value
    assert_matches(product(value.to(device), x.to(device)), dense @ x)
    if value.numel() > 0:
        check_derivatives(product, value.to(device), x.to(device))


@pytest.mark.parametrize("heads", [2, 3])
def test_spmm_takes_heads_that_cannot_be_a_batch(heads):
    index, value, x = (
        torch.tensor([[1, 0, 1], [0, 1, 1]]),
        torch.randn(3, heads),
        torch.randn(2, heads, 5),
    )
    expected = torch.zeros_like(x).index_add(0, index[0], value[..., None] * x[index[1]])
    assert_matches(fastsparse.spmm(index, value, 2, 2, x), expected)
