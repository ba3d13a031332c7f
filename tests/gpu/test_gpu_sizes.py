"""Sizes at which 32-bit offsets break. The simulation runs the same checks on a few rows."""

import fcntl
from pathlib import Path

import pytest
import torch

import fastsparse
from fastsparse import SparseTensor

NEEDED_BYTES = 40 << 30


@pytest.fixture
def sized(gpu):
    """Returns a size as it is on a GPU with room for it, and a small one in the simulation."""
    if gpu.type == "cpu":
        yield lambda size: 500
        return
    with Path(__file__).open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # the workers of a parallel run take turns
        torch.cuda.empty_cache()
        if torch.cuda.mem_get_info(gpu)[0] < NEEDED_BYTES:
            pytest.skip(f"needs {NEEDED_BYTES >> 30} GiB of free GPU memory")
        yield lambda size: size
        torch.cuda.empty_cache()


def numbered_rows(count, width, device):
    """Row r holds r mod 251, which float16 can."""
    return (torch.arange(count, device=device) % 251).half()[:, None].repeat(1, width)


def test_features_past_2_to_31_elements(gpu, sized):
    nodes = sized(8_643_286)
    rowptr = torch.arange(nodes + 1, device=gpu)
    reverse = SparseTensor(rowptr=rowptr, col=rowptr[:-1].flip(0), sparse_sizes=(nodes, nodes))
    x = numbered_rows(nodes, 256, gpu).requires_grad_()
    out = reverse @ x
    assert torch.equal(out, x.flip(0))
    assert torch.equal(torch.autograd.grad(out, x, out.detach())[0], x)


def test_value_gradient_past_2_to_26_entries(gpu, sized):
    nodes = sized(700_000)
    rowptr = torch.arange(nodes + 1, device=gpu) * 100
    col = torch.arange(nodes * 100, device=gpu) % nodes
    value = torch.ones(len(col), device=gpu, requires_grad=True)
    adj = SparseTensor(rowptr=rowptr, col=col, value=value, sparse_sizes=(nodes, nodes))
    (adj @ numbered_rows(nodes, 4, gpu).float()).sum().backward()
    assert torch.equal(value.grad, (col % 251 * 4).float())


def test_scatter_of_a_source_past_2_to_31_elements(gpu, sized):
    length = sized(12_143_200)
    src = numbered_rows(length, 192, gpu).requires_grad_()
    index = torch.arange(length, device=gpu).flip(0) // 2
    out = fastsparse.scatter_sum(src, index, 0, None, length // 2)
    assert torch.equal(out, (src[0::2] + src[1::2]).flip(0))
    (grad,) = torch.autograd.grad(out, src, out.detach())
    assert torch.equal(grad[1::2], out.flip(0))


def test_segments_past_2_to_31_entries(gpu, sized):
    length = sized(2**31 + 1000)
    src = torch.zeros(length, dtype=torch.float16, device=gpu)
    src[-20], src[-3] = 2, 5
    indptr = torch.tensor([0, length - 10, length], device=gpu)
    values, positions = fastsparse.segment_max_csr(src, indptr)
    assert values.tolist() == [2, 5]
    assert positions.tolist() == [length - 20, length - 3]
