"""Runs plain functions as the layers of an accelerated program, and compares them with PyTorch."""

import contextlib

import pytest
import torch

import fastsparse
from fastsparse._fuse import layers, sizes
from fastsparse._fuse.programs import tiles

NODES, EDGES = 9, 50


class Layer(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args):
        return self.function(*args)

    def propagate(self):
        """Its name marks the class as one that passes messages."""
        return self.propagate


@contextlib.contextmanager
def no_thresholds():
    with pytest.MonkeyPatch.context() as patch:
        for name in vars(sizes):
            if name.startswith("LEAST"):
                patch.setattr(sizes, name, 0)
        yield


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    """For a module that imports it. A GPU then takes several tiles over EDGES."""
    monkeypatch.setattr(tiles, "LEAST_EDGES", 32)
    monkeypatch.setattr(tiles, "LEAST_EDGES_ON_A_GPU", 32)


@contextlib.contextmanager
def fusion():
    layers.install()
    fastsparse.pyg_report(reset=True)
    try:
        with no_thresholds():
            yield
    finally:
        layers.install(False)


def fused(function):
    def call(*args):
        with fusion():
            return Layer(function)(*args)

    return call


def outcomes():
    return {outcome for counts in fastsparse.pyg_report().values() for outcome in counts}


def randn(*shape, device="cpu", dtype=torch.float64):
    return torch.randn(shape, dtype=dtype, device=device, requires_grad=True)


def ends(device="cpu", num_edges=EDGES):
    """Sources and targets: unsorted, with repeats and loops. The last node has no edge."""
    return torch.randint(NODES - 1, (2, num_edges), device=device).unbind()


def added(messages, dst, dim=0):
    shape = list(messages.shape)
    shape[dim] = NODES
    return messages.new_zeros(shape).index_add_(dim, dst, messages)


def derivatives(function, args, order=2):
    """The results, and the gradients of a loss, of their squares' sum, and so on."""
    torch.manual_seed(1)
    results = function(*args)
    found = [results] if isinstance(results, torch.Tensor) else list(results)
    loss = sum(each.sin().sum() for each in found if each.is_floating_point())
    leaves = [each for each in args if isinstance(each, torch.Tensor) and each.requires_grad]
    for step in range(order):
        if loss.requires_grad:
            options = {"create_graph": step + 1 < order, "materialize_grads": True}
            gradients = torch.autograd.grad(loss, leaves, **options)
        else:
            gradients = [torch.zeros_like(leaf) for leaf in leaves]
        loss = sum(gradient.square().sum() for gradient in gradients)
        found += gradients
    return found


def assert_same_when_fused(function, *args, outcome="fused", order=2, **tolerances):
    actual = derivatives(fused(function), args, order)
    expected = {"fused", "partly fused"} if outcome is None else {outcome}
    assert expected & outcomes(), fastsparse.pyg_report()
    assert all(type(each) is torch.Tensor for each in actual)
    torch.testing.assert_close(actual, derivatives(function, args, order), **tolerances)
