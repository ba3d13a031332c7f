"""The gradient of `x` in a min or max product, which is a sum by atomics."""

import contextlib
import math

import pytest
import torch
from pretend_gpu import pretend_gpu
from test_gpu_atomic_sums import either_memory  # noqa: F401 - a fixture
from test_gpu_budgets import L2_BYTES, cost_of
from torch.testing import assert_close

from fastsparse import SparseTensor

NODES = 64


def regular_matrix(degree, nodes=NODES):
    col = torch.randint(nodes, (nodes, degree)).sort().values.flatten()
    rowptr = torch.arange(nodes + 1) * degree
    return SparseTensor(
        rowptr=rowptr, col=col, value=torch.randn(len(col)), sparse_sizes=(nodes, nodes)
    )


def gradient(gpu, rowptr, col, value, x, grad):
    x = x.to(gpu).requires_grad_()
    out, arg = torch.ops.fastsparse.spmm_max(rowptr.to(gpu), col.to(gpu), value.to(gpu), x)
    with contextlib.nullcontext() if gpu.type == "cuda" else pretend_gpu():
        return torch.autograd.grad(out, x, grad.to(gpu))[0].cpu(), arg.cpu()


@pytest.mark.usefixtures("either_memory")
@pytest.mark.parametrize("width", [8, 47])
def test_bytes_follow_rows_times_features(simulator, width):
    """Of every load and store in the kernels, with 2 entries to a row and with 200."""
    traffic = []
    for degree in 2, 200:
        rowptr, col, value = regular_matrix(degree).csr()
        x, grad = torch.randn(NODES, width, requires_grad=True), torch.randn(NODES, width)
        out, arg = torch.ops.fastsparse.spmm_max(rowptr, col, value, x)
        with pretend_gpu():
            simulator.watch([rowptr, col, value, x, arg, grad])
            torch.autograd.grad(out, x, grad)
            traffic.append(simulator.take_traffic() / grad.numel())
    assert all(24 <= each <= 100 for each in traffic), traffic
    assert traffic[1] <= 1.05 * traffic[0]


@pytest.mark.parametrize("width", [1, 47])
@pytest.mark.parametrize("reduce", ["min", "max"])
def test_a_new_graph_needs_no_transpose(simulator, pretend, reduce, width):
    adj, x = regular_matrix(20), torch.randn(NODES, width, requires_grad=True)
    out = adj.matmul(x, reduce)
    assert cost_of(simulator, lambda: torch.autograd.grad(out, x, out)) == (1, 0, 0)

    value = adj.storage.value().requires_grad_()
    out = adj.matmul(x.detach(), reduce)
    assert cost_of(simulator, lambda: torch.autograd.grad(out, value, out)) == (2, 0, 0)


def test_a_large_gradient_needs_no_more_scratch_than_its_size(simulator, pretend):
    adj, x = regular_matrix(2, 2100), torch.randn(2100, 144, requires_grad=True)
    assert x.nbytes > 4 * L2_BYTES
    out = adj.matmul(x, "max")
    cost = cost_of(simulator, lambda: torch.autograd.grad(out, x, out))
    assert cost == (12, x.nbytes, 0)


@pytest.mark.usefixtures("either_memory")
@pytest.mark.parametrize(
    ("dtype", "span"),
    [(torch.float32, 110), (torch.float64, 1000), (torch.bfloat16, 110), (torch.float16, 6)],
    ids=str,
)
def test_each_element_is_accurate_at_its_own_scale(gpu, dtype, span):
    """Row r has its entries in column r % 20, whose gradients differ in scale by feature too."""
    owner = torch.arange(600) % 20
    rowptr, col = torch.arange(601) * 2, owner.repeat_interleave(2)
    scales = torch.randint(-span, span, (20, 9)).double().exp2()
    grad = ((torch.rand(600, 9, dtype=torch.float64) + 0.5) * scales[owner]).to(dtype)
    grad[[0, 1, 21, 2], 0] = torch.tensor([math.inf, math.inf, -math.inf, math.nan], dtype=dtype)
    value, x = (torch.rand(1200) + 0.5).to(dtype), torch.randn(20, 9).to(dtype)
    actual, arg = gradient(gpu, rowptr, col, value, x, grad)
    expected = torch.zeros_like(scales).index_add(0, owner, grad.double() * value.double()[arg])
    rtol = torch.finfo(dtype).eps * (8 if dtype == torch.float64 else 1)
    assert_close(actual.double(), expected, rtol=rtol, atol=0, equal_nan=True)
    assert_close(
        gradient(gpu, rowptr, col, value, x, grad)[0], actual, rtol=0, atol=0, equal_nan=True
    )


@pytest.mark.usefixtures("either_memory")
@pytest.mark.parametrize("count", [0, 1])
def test_empty_rows_send_nothing(gpu, count):
    rowptr, col = torch.tensor([0, 0, count]), torch.zeros(count, dtype=torch.int64)
    grad = torch.tensor([[math.nan], [3.0]])
    actual, _ = gradient(gpu, rowptr, col, torch.full([count], 2.0), torch.ones(2, 1), grad)
    assert actual.tolist() == [[6 * count], [0]]
