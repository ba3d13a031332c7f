"""Sums in fixed point: their accuracy in shared and in device memory, and what they cost."""

import math

import pytest
import torch
from test_gpu_budgets import cost_of
from torch.testing import assert_close

import fastsparse


@pytest.fixture(params=["shared", "device"])
def either_memory(request, gpu):
    """Sums as small as a test's would always lie in shared memory."""
    limits = {"small_scatter": 1, "narrow_scatter": 1000} if request.param == "device" else {}
    defaults = {name: torch.ops.fastsparse._tune(name, limit) for name, limit in limits.items()}
    yield
    for name, value in defaults.items():
        torch.ops.fastsparse._tune(name, value)


def scatter(gpu, src, index, size, reduce="sum", dim=0):
    """By the operator, as torch itself takes the small sums of CPU tensors."""
    operator = getattr(torch.ops.fastsparse, f"scatter_{reduce}")
    return operator(src.to(gpu), dim, size, index.to(gpu)).cpu()


@pytest.mark.parametrize("count", [300, 5000])
@pytest.mark.parametrize(
    ("dtype", "least", "most"), [(torch.float32, -145, 115), (torch.float64, -1070, 1010)], ids=str
)
def test_sums_round_once_at_every_scale(gpu, either_memory, dtype, least, most, count):
    """Each group has a scale of its own, from the subnormal numbers to the largest."""
    index = torch.randint(54, (count,))
    scales = torch.linspace(least, most, 54, dtype=torch.float64).round().exp2()
    src = (torch.randn(count, dtype=torch.float64) * scales[index]).to(dtype)
    groups = [src[index == group].double() for group in range(54)]
    sums = torch.tensor([math.fsum(each.tolist()) for each in groups], dtype=torch.float64)
    bounds = torch.stack([each.abs().sum() for each in groups])
    # The sums of several blocks are joined in float64.
    allowed = sums.abs() * torch.finfo(dtype).eps + bounds * torch.finfo(dtype).eps * 2**-20
    allowed += bounds * 2**-53 * (count > 4096)
    assert ((scatter(gpu, src, index, 54) - sums).abs() <= allowed).all()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16], ids=str)
def test_infinities_and_nan_far_apart(gpu, either_memory, dtype):
    specials = torch.tensor([1, math.inf, -math.inf, math.nan], dtype=dtype)
    src, index = torch.zeros(40000, dtype=dtype), torch.arange(40000) % 16
    src[:16], src[-16:] = torch.cartesian_prod(specials, specials).T
    assert_close(scatter(gpu, src, index, 16), src[:16] + src[-16:], equal_nan=True)


def test_few_terms_keep_more_bits(gpu, either_memory):
    src, index = torch.tensor([2.0**52, -(2.0**52), 5, 1]), torch.tensor([1, 1, 0, 1])
    assert scatter(gpu, src, index, 2).tolist() == [5, 1]


def test_a_nan_with_only_its_last_bit_set(gpu, either_memory):
    src = torch.tensor([0x7FF0000000000001]).view(torch.float64)
    assert scatter(gpu, src, torch.tensor([0]), 1).isnan()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int32], ids=str)
@pytest.mark.parametrize(
    ("shape", "size"),
    [((1, 0, 3), 4), ((2, 700, 11), 5), ((1, 9000, 2), 2), ((1, 2300, 19), 2200)],
    ids=["empty", "slices", "pooling", "many_groups"],
)
def test_sums_and_means_of_sorted_and_shuffled_rows(gpu, either_memory, dtype, shape, size):
    src, index = torch.randint(-9, 10, shape).double(), torch.randint(size, shape[1:2])
    for reduce, each in ("sum", index), ("mean", index.sort().values):
        expected = src.new_zeros(shape[0], size, shape[2]).index_add(1, each, src)
        if reduce == "mean":
            expected /= each.bincount(minlength=size).clamp(min=1)[:, None]
        assert_close(scatter(gpu, src.to(dtype), each, size, reduce, 1), expected.to(dtype))


@pytest.mark.parametrize("reduce", ["sum", "mean"])
@pytest.mark.parametrize(
    ("members", "width", "size", "dtype", "launches"),
    [
        pytest.param(500, 16, 64, torch.float32, 1, id="a_small_graph"),
        pytest.param(3000, 1, 128, torch.bfloat16, 1, id="energies_of_molecules"),
        pytest.param(3000, 24, 128, torch.float32, 2, id="pooling"),
        pytest.param(10556, 2, 2708, torch.float32, 2, id="coras_edges"),
        pytest.param(10556, 2, 2708, torch.float64, 2, id="coras_edges_in_float64"),
        pytest.param(50000, 1, 50000, torch.float32, 4, id="many_groups"),
        pytest.param(50000, 1, 50000, torch.float64, 4, id="many_groups_in_float64"),
        pytest.param(50000, 1, 50000, torch.int64, 3, id="many_groups_of_integers"),
    ],
)
def test_launches_of_a_scatter(simulator, pretend, reduce, members, width, size, dtype, launches):
    src, index = torch.ones(members, width, dtype=dtype), torch.randint(size, (members,))
    cost = cost_of(simulator, lambda: fastsparse.scatter(src, index, 0, None, size, reduce))
    assert (cost.launches, cost.waits) == (launches, 0)
    assert launches > 1 or cost.scratch == 0


def test_pooling_reads_its_source_once(simulator, pretend):
    src, batch = torch.randn(20000), torch.zeros(20000, dtype=torch.int64)
    simulator.watch([src, batch])
    fastsparse.scatter_sum(src, batch, 0, None, 1)
    assert 1 <= simulator.take_traffic() / (src.nbytes + batch.nbytes) <= 1.1


def test_the_first_maximum_of_a_large_group_wins(gpu):
    """Such a group has several copies of its target."""
    src, index = torch.randint(900, (9000, 2)).float(), torch.arange(9000) // 4500
    values, arg = torch.ops.fastsparse.scatter_max(src.to(gpu), 0, 2, index.to(gpu))
    expected = src.view(2, 4500, 2).max(1)
    assert torch.equal(values.cpu(), expected.values)
    assert torch.equal(arg.cpu(), expected.indices + torch.tensor([[0], [4500]]))
