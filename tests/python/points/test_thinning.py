"""Farthest point sampling, and the cells of a grid."""

import random

import pytest
import torch
from cloud_support import assert_equal, batch_of, lattice_points, scanned_samples
from support import raises_fault

from fastsparse import fps, grid_cluster, neighbor_sampler

T = torch.tensor
SIZES = [10, 0, 1, 45]


@pytest.mark.parametrize(
    ("options", "counts"),
    [
        ({}, [5, 0, 1, 23]),
        ({"ratio": 0.25}, [3, 0, 1, 12]),
        ({"ratio": T([1.0, 0.5, 0.0, 0.1])}, [10, 0, 0, 5]),
        ({"num_points": 12}, [10, 0, 1, 12]),
    ],
)
def test_batches_equal_a_scan(device, options, counts):
    x, batch = lattice_points(sum(SIZES), 3, 2), batch_of(SIZES)
    ptr = [0, 10, 10, 11, 56]
    parts = zip(x.split(SIZES), counts, ptr, strict=False)
    expected = torch.cat([scanned_samples(part, count) + first for part, count, first in parts])
    x, batch = x.to(device, torch.float16), batch.to(device, torch.int32)
    assert_equal(fps(x, batch, random_start=False, **options), expected)
    assert_equal(fps(x, ptr=ptr, random_start=False, **options), expected)


def test_a_ratio_above_one_repeats_the_first_row(device):
    x = T([0.0, 1, 4, 0, 9, 2, 5], device=device)
    batch, ratio = T([0, 0, 0, 2, 2, 2, 3], device=device), T([5 / 3, 2, 0.5, 3])
    assert fps(x, batch, ratio, False).tolist() == [0, 2, 1, 0, 0, 3, 4, 6, 6, 6]
    assert fps(x[:3], None, 1.5, False).tolist() == [0, 2, 1, 0, 0]
    assert fps(x[:0], None, 1.5).tolist() == []


@pytest.mark.parametrize("width", [2, 3, 20])
def test_pruning_is_exact(width):
    x = torch.randn(6000, width, dtype=torch.float64) ** 3 * 1000
    samples = fps(x, num_points=300)
    assert_equal(samples, scanned_samples(x, 300, int(samples[0])))


@pytest.mark.parametrize(
    "divide",
    [
        lambda k, n: k / n,
        lambda k, n: 1 - (n - k) / n,
        lambda k, n: T(k / n),
        lambda k, n: T(k / n).item(),
        lambda k, n: k / T(n),  # which torch rounds twice
        lambda k, n: k / T(n, dtype=torch.float64),
    ],
)
def test_a_ratio_of_k_over_n_gives_k(divide):
    x, draw = torch.randn(20_000, 1), random.Random(0)
    cases = [(draw.randint(1, n), n) for n in range(1, 300)]
    for k, n in [(30, 100), (768, 20_000), *cases]:
        assert len(fps(x[:n], ratio=divide(k, n))) == k


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64])
def test_a_ratio_for_each_example_gives_each_k(device, dtype):
    sizes = torch.arange(30, 70)
    x, batch = torch.randn(int(sizes.sum()), 2, device=device), batch_of(sizes.tolist()).to(device)
    rows = fps(x, batch, (3 / sizes.double()).to(device, dtype))
    assert batch[rows].bincount().tolist() == [3] * 40


def test_other_shares_are_rounded_up():
    x = torch.zeros(1000, 1)
    for ratio, count in [(1e-30, 1), (0.3 + 1e-9, 301), (T(0.3001), 301), (0, 0), (T(1), 1000)]:
        assert len(fps(x, ratio=ratio)) == count
    rowptr = T([0, 100, 107])
    assert len(neighbor_sampler(T([0, 1]), rowptr, 0.3)) == 30 + 3


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_duplicate_points_are_each_taken_once(device, dtype):
    x, batch = lattice_points(90, 2, 1).to(device, dtype), batch_of([20, 70]).to(device)
    rows = fps(x, batch, 1.0).cpu()
    assert sorted(rows.tolist()) == list(range(90))
    assert_equal(rows[20:] - 20, scanned_samples(x[20:].cpu(), 70, int(rows[20]) - 20))


def test_many_equal_points():
    """A quadratic sampling of these would not end in the tests' time."""
    assert_equal(fps(torch.zeros(400_000, 3), random_start=False), torch.arange(200_000))


def test_starts_are_uniform_and_follow_the_seed():
    x, batch = torch.randn(4000, 2), torch.arange(4000) // 4
    torch.manual_seed(1)
    starts = fps(x, batch, num_points=1)
    assert not torch.equal(fps(x, batch, num_points=1), starts)
    torch.manual_seed(1)
    assert_equal(fps(x, batch, num_points=1), starts)
    assert ((starts % 4).bincount() - 250).abs().max() < 60


def test_bad_arguments_of_fps(device):
    x = torch.randn(3, 2, device=device)
    assert fps(x[:0]).shape == (0,)
    for options, message in [
        ({"ratio": -0.5}, "ratio holds -0.5"),
        ({"ratio": torch.inf}, "ratio holds inf"),
        ({"ratio": T([0.5, 0.5])}, "2 elements for 1 examples"),
        ({"ratio": 0.5, "num_points": 1}, "cannot stand beside ratio"),
        ({"batch": T([1, 0, 1], device=device)}, "sorted"),
    ]:
        with raises_fault(ValueError, message):
            fps(x, **options)


@pytest.mark.parametrize("bounded", [False, True])
def test_grid_cells(device, bounded):
    pos, size = lattice_points(70, 3).double(), T([4.0, 0.5, 7.0])
    start, end = (T([-22.0] * 3), T([27.0] * 3)) if bounded else (pos.amin(0), pos.amax(0))
    counts = ((end - start) / size).long() + 1
    expected = (((pos - start) / size).long() * (counts.cumprod(0) // counts)).sum(1)
    arguments = (pos.float(), size, start, end) if bounded else (pos.float(), size)
    assert_equal(grid_cluster(*(each.to(device) for each in arguments)), expected)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("coordinate", [-1e30, -1.5, -1.0, 2.0, 2.5, 1e30])
def test_a_point_outside_the_grid_is_refused(device, axis, coordinate):
    pos, size = T([[0.0, 0.0], [1.95, 1.95]], device=device), torch.ones(2, device=device)
    start, end = 0 * size, 1.5 * size
    assert grid_cluster(pos, size, start, end).tolist() == [0, 3]  # the last cell counts in full
    pos[1, axis] = coordinate
    one_bound = (start, None) if coordinate < 0 else (None, end)
    for bounds in (start, end), one_bound:
        with raises_fault(ValueError, rf"pos\[1\] lies outside the grid along axis {axis}"):
            grid_cluster(pos, size, *bounds)


def test_a_start_that_was_rounded_holds_its_point():
    assert grid_cluster(T([0.1, 1.2], dtype=torch.float64), T([1.0]), T([0.1])).tolist() == [0, 1]


def test_a_point_just_below_the_start_joins_the_cell_beside_it(device):
    pos, size = T([[-0.9, 1.5], [0.5, 1.5]], device=device), torch.ones(2, device=device)
    assert grid_cluster(pos, size, 0 * size, 1.5 * size).tolist() == [2, 2]


def test_an_outlier_does_not_merge_cells(device):
    cells = grid_cluster(T([-1e9, 0.5, 1.5, 2.5], device=device), T([1.0], device=device))
    assert cells.tolist() == [0, 10**9, 10**9 + 1, 10**9 + 2]


def test_bad_grids(device):
    pos = T([[0.0, 0.0], [1.0, 1.0]], device=device)
    assert grid_cluster(pos[:0], pos[1]).shape == (0,)
    for size, message in [
        ([1.0, 0.0], r"size\[1\] must be positive"),
        ([1e-12, 1e-12], r"fewer than 2\^62 cells"),
        ([1.0], "size has 1 elements"),
    ]:
        with raises_fault(ValueError, message):
            grid_cluster(pos, T(size, device=device))
