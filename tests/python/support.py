"""Inputs and dense references that the tests share."""

import collections
import contextlib
import os
import subprocess
import sys
import warnings
from pathlib import Path
from typing import NamedTuple

import pytest
import torch

import fastsparse
from fastsparse import SparseTensor

REPOSITORY = Path(__file__).parents[2]
FLOATS = [torch.float32, torch.float64, torch.float16, torch.bfloat16]
INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]


class Entries(NamedTuple):
    """A matrix as plain tensors, in no order and with duplicates."""

    row: torch.Tensor
    col: torch.Tensor
    value: torch.Tensor
    sizes: tuple[int, int]

    def sparse(self, device="cpu", dtype=None, index_dtype=torch.int64, has_value=True):
        row, col = (index.to(device, index_dtype) for index in (self.row, self.col))
        value = self.value.to(device, dtype) if has_value else None
        return SparseTensor(row=row, col=col, value=value, sparse_sizes=self.sizes)

    def dense(self):
        zeros = self.value.new_zeros(*self.sizes, *self.value.shape[1:])
        return zeros.index_put((self.row, self.col), self.value, accumulate=True)


def random_entries(num_rows=7, num_cols=5, nnz=16, value_shape=(), unique=False):
    """Row 0 is empty."""
    cells = (num_rows - 1) * num_cols
    cell = torch.randperm(cells)[:nnz] if unique else torch.randint(cells, (nnz,))
    value = torch.randn(cell.numel(), *value_shape, dtype=torch.float64)
    return Entries(cell // num_cols + 1, cell % num_cols, value, (num_rows, num_cols))


def small_integers(*shape, dtype=torch.float64):
    """Exact in every dtype, with many ties."""
    return torch.randint(0 if dtype == torch.uint8 else -3, 4, shape).to(dtype)


def assert_matches(actual, expected, **tolerances):
    """Compares with a float64 reference on the CPU, rounded to the dtype under test."""
    if not actual.is_floating_point():
        expected = expected.long()
    torch.testing.assert_close(
        actual.cpu(), expected.to(actual.dtype), equal_nan=True, **tolerances
    )


def script(function):
    if not hasattr(torch.jit, "script"):
        pytest.skip("TorchScript was removed in torch 2.16")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*torch.jit.script.*")
        return torch.jit.script(function)


def trace(function, *example):
    if not hasattr(torch.jit, "trace"):
        pytest.skip("TorchScript was removed in torch 2.16")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return torch.jit.trace(function, example)


def run_python(code, path=()):
    """What the code prints in a new interpreter that can import the alias packages."""
    folders = [REPOSITORY / "python/aliases", *path, os.environ.get("PYTHONPATH")]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(str(each) for each in folders if each)}
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=env)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@contextlib.contextmanager
def raises_fault(error, match):
    """A GPU reports a bad index after the call that met it."""
    with pytest.raises(error, match=match):  # noqa: PT012
        yield
        fastsparse.check_errors()


@contextlib.contextmanager
def counting_calls():
    """Yields a counter that holds, after the block, the calls of each operator."""
    calls = collections.Counter()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        yield calls
    names = (event.name.partition("::") for event in profile.events())
    calls.update(name for namespace, _, name in names if namespace == "fastsparse")


@contextlib.contextmanager
def counting_transposes():
    """Yields a function that tells, after the block, how many patterns were transposed in it."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        yield lambda: sum(event.name == "fastsparse::csr2csc" for event in profile.events())


def check_derivatives(function, *inputs):
    """First and second order, in reverse and forward mode."""
    inputs = [tensor.detach().clone().requires_grad_() for tensor in inputs]
    assert torch.autograd.gradcheck(function, inputs, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, inputs, check_fwd_over_rev=True, fast_mode=True)
