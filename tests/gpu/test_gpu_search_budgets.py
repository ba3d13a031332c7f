"""The launches of searches that are large enough for a tree, as the simulation counts them."""

import pytest
import torch

import fastsparse


def launches_and_waits(simulator, function):
    before = simulator.costs()
    function()
    launches, _, waits = (b - a for a, b in zip(before, simulator.costs(), strict=True))
    return launches, waits


@pytest.mark.parametrize("size", [2047, 2048])
def test_a_batch_of_clouds(simulator, size):
    x, batch = torch.rand(32 * size, 3), torch.arange(32).repeat_interleave(size)
    launches, waits = launches_and_waits(simulator, lambda: fastsparse.knn_graph(x, 1, batch))
    assert launches <= 16
    assert waits == 2


def test_a_batch_with_separate_queries(simulator):
    x, y = torch.rand(2, 32 * 2048, 3)
    batch = torch.arange(32).repeat_interleave(2048)
    launches, waits = launches_and_waits(simulator, lambda: fastsparse.knn(x, y, 1, batch, batch))
    assert launches <= 25
    assert waits == 3


def test_one_large_cloud(simulator):
    """A scan would take 9 launches. A tree takes three more for eight times the points."""
    x, y = torch.rand(20_000, 3), torch.rand(3000, 3)
    launches, waits = launches_and_waits(simulator, lambda: fastsparse.knn(x, y, 1))
    assert 15 <= launches <= 22
    assert waits == 0
