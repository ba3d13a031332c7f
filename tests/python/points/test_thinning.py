"""Farthest point sampling, and the cells of a grid."""

import pytest
import torch
from cloud_support import assert_equal, batch_of, lattice_points, scanned_samples
from support import raises_fault

from fastsparse import fps, grid_cluster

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


@pytest.mark.parametrize("width", [2, 3, 20])
def test_pruning_is_exact(width):
    x = torch.randn(6000, width, dtype=torch.float64) ** 3 * 1000
    samples = fps(x, num_points=300)
    assert_equal(samples, scanned_samples(x, 300, int(samples[0])))


def test_shares_are_rounded_in_float32():
    assert len(fps(torch.randn(100, 2, dtype=torch.float64), ratio=0.3)) == 31


def test_many_equal_points():
    """A quadratic sampling of these would not end in the tests' time."""
    assert not fps(torch.zeros(400_000, 3), random_start=False).any()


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
        ({"ratio": 1.5}, "ratio holds 1.5"),
        ({"ratio": T([0.5, 0.5])}, "2 elements for 1 examples"),
        ({"ratio": 0.5, "num_points": 1}, "cannot stand beside ratio"),
        ({"batch": T([1, 0, 1], device=device)}, "sorted"),
    ]:
        with raises_fault(ValueError, message):
            fps(x, **options)


@pytest.mark.parametrize("bounded", [False, True])
def test_grid_cells(device, bounded):
    pos, size = lattice_points(70, 3).double(), T([4.0, 0.5, 7.0])
    start, end = (T([-8.0] * 3), T([9.0] * 3)) if bounded else (pos.amin(0), pos.amax(0))
    counts = ((end - start) / size).long() + 1
    expected = (((pos - start) / size).long() * (counts.cumprod(0) // counts)).sum(1)
    arguments = (pos.float(), size, start, end) if bounded else (pos.float(), size)
    assert_equal(grid_cluster(*(each.to(device) for each in arguments)), expected)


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
