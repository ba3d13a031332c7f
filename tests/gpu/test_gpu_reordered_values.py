"""A narrow backward product reads steady values in order, after a comparison on the device."""

import contextlib
import gc
import weakref

import pytest
import torch
from pretend_gpu import Stream, pretend_gpu
from test_gpu_budgets import cost_of

from fastsparse import SparseTensor
from fastsparse._ops import reordered_values

SIZE = 47


@pytest.fixture(autouse=True)
def _any_size_pays(monkeypatch):
    monkeypatch.setattr(reordered_values, "_LEAST_GPU_ENTRIES", 1)


@pytest.fixture
def device(gpu):
    with contextlib.nullcontext() if gpu.type == "cuda" else pretend_gpu():
        yield gpu


class Layer:
    def __init__(self, device="cpu", dtype=torch.float32, width=4):
        self.adj = SparseTensor.from_dense(torch.randint(1, 5, (SIZE, SIZE)).to(device, dtype))
        self.adj.fill_cache_()
        self.value = self.adj.storage.value()
        self.x = torch.ones(SIZE, width, device=device, dtype=dtype, requires_grad=True)
        self.grad = torch.randint(-2, 3, self.x.shape).to(self.x)

    def backward_pass(self):
        out = self.adj @ self.x
        return lambda: torch.autograd.grad(out, self.x, self.grad)[0]

    def check_steps(self, count=3):
        expected = self.value.detach().view(SIZE, SIZE).double().T @ self.grad.double()
        for _ in range(count):
            assert torch.equal(self.backward_pass()(), expected.to(self.x))

    @property
    def transpose(self):
        return self.adj.storage._plan.transpose()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16], ids=str)
@pytest.mark.parametrize("position", [0, 1100, -1])
def test_every_edit_is_seen(device, dtype, position):
    layer = Layer(device, dtype)
    layer.check_steps()
    layer.value.data[position] = 9  # which no version counts
    layer.check_steps(1)
    layer.value[position] = 7
    layer.check_steps()


@pytest.mark.parametrize(("width", "is_kept"), [(1, True), (16, True), (20, False)])
def test_steady_values_need_no_permutation(simulator, pretend, width, is_kept):
    layer = Layer(width=width)
    order, waits = layer.transpose.indices[2], pretend.host_waits

    def traffic_with(tensor):
        backward = layer.backward_pass()
        simulator.watch([tensor])
        assert cost_of(simulator, backward) == ((3, 4, 0) if is_kept else (1, 0, 0))
        return simulator.take_traffic()

    for _ in "before", "after":
        layer.check_steps(2)
        of_order = traffic_with(order) - traffic_with(torch.ones(1))
        assert of_order == (0 if is_kept else order.nbytes)
        layer.value.neg_()
    assert pretend.host_waits == waits


def test_values_that_change_are_not_kept(simulator, pretend):
    layer = Layer()
    for _ in range(3):
        layer.value.neg_()
        assert cost_of(simulator, layer.backward_pass()).launches == 1
    for _ in range(3):
        layer.adj = layer.adj.set_value(layer.value.clone(), layout="coo")
        assert cost_of(simulator, layer.backward_pass()).launches == 1


def test_a_capture_reads_nothing_that_may_be_freed(simulator, pretend):
    layer = Layer()
    layer.check_steps()
    with pretend.capturing():
        assert cost_of(simulator, layer.backward_pass()).launches == 1


def test_copies_await_their_stream_and_go_with_their_values(pretend):
    values, first = reordered_values.ReorderedGpuValues(torch.tensor([1, 0])), pretend.stream
    value, x = torch.tensor([3.0, 4]), torch.ones(2, 1)
    assert values.of(value, x) is None
    assert values.of(value, x).tolist() == [[3, 4], [4, 3]]
    with pretend.on(Stream(pretend)) as second:
        kept = weakref.ref(values.of(value, x))
    assert second.awaited == [first]
    assert second.protected.pop() is kept()
    del value
    gc.collect()
    assert kept() is None
