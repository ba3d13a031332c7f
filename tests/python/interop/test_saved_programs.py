"""What earlier releases saved still loads, runs and differentiates."""

import re
import zipfile
from pathlib import Path

import pytest
import torch
from saved_programs import DENSE, expected
from support import assert_matches

from fastsparse import SparseTensor

FILES = sorted((Path(__file__).parents[1] / "saved").glob("*/*"))


def named(*suffixes):
    paths = [path for path in FILES if path.suffix in suffixes]
    assert paths
    return pytest.mark.parametrize("path", paths, ids=lambda p: f"{p.parent.name}-{p.name}")


def load(path):
    if path.suffix == ".pt2":
        return torch.export.load(path).module()
    if not hasattr(torch.jit, "load"):
        pytest.skip("TorchScript was removed in torch 2.16")
    return torch.jit.load(path)


@named(".pt2", ".jit")
@pytest.mark.filterwarnings("ignore")
def test_programs(path):
    program = load(path)
    # The second matrix has the sizes of the first, and another transpose.
    for dense in [DENSE] if path.stem == "holds" else [DENSE, DENSE.t(), DENSE]:
        x, dense = torch.randn(4, 2, requires_grad=True), dense.clone().requires_grad_()
        adj = SparseTensor.from_dense(dense)
        row, col, value = adj.coo()
        args = {"takes": [adj], "builds": [torch.stack([row, col]), value], "holds": []}[path.stem]
        actual, reference = program(*args, x), expected(dense.double(), x.double())
        assert_matches(actual, reference)
        inputs = [x] if path.stem == "holds" else [x, dense]
        gradients = [torch.autograd.grad(y.square().sum(), inputs) for y in (actual, reference)]
        for ours, theirs, like in zip(*gradients, inputs, strict=True):
            assert_matches(ours, theirs * (like != 0), rtol=1e-4, atol=1e-4)


@named(".pt")
def test_matrices(path):
    matrices = torch.load(path, weights_only=True)
    for adj, dense in zip(matrices, [DENSE, DENSE.t(), DENSE != 0], strict=True):
        assert_matches(adj @ torch.eye(4), dense)
        assert_matches(adj.t().to_dense(), dense.t())


@named(".pt", ".pt2", ".jit")
def test_every_operator_that_is_named_exists_and_no_path_is(path):
    with zipfile.ZipFile(path) as archive:
        contents = b"".join(map(archive.read, archive.namelist())).decode("latin-1")
    for name in re.findall(r"ops\.fastsparse\.(\w+)", contents):
        assert hasattr(torch.ops.fastsparse, name)
    assert re.findall(r"[\"' ]/\w+/[\w/.-]+\.py", contents) == []
