"""What earlier releases saved still loads, runs and differentiates."""

import copy
import pickle
import re
import zipfile
from pathlib import Path

import pytest
import torch
from saved_programs import DENSE, CallsPrivateOperators, PickledWhole, expected
from support import assert_matches

import fastsparse
from fastsparse import SparseTensor

FILES = sorted((Path(__file__).parents[1] / "saved").glob("*/*"))


def named(*patterns):
    paths = [path for path in FILES if any(map(path.match, patterns))]
    assert paths
    return pytest.mark.parametrize("path", paths, ids=lambda p: f"{p.parent.name}-{p.name}")


def load(path):
    if path.suffix == ".pt2":
        return torch.export.load(path).module()
    if not hasattr(torch.jit, "load"):
        pytest.skip("TorchScript was removed in torch 2.16")
    return torch.jit.load(path)


@named("takes.*", "builds.*", "holds.*")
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


def assert_same_with_gradients(actual, reference, inputs):
    assert_matches(actual, reference, rtol=1e-4, atol=1e-4)
    gradients = [torch.autograd.grad(y.square().sum(), inputs) for y in (actual, reference)]
    for ours, theirs in zip(*gradients, strict=True):
        assert_matches(ours, theirs, rtol=1e-4, atol=1e-4)


@named("private.*")
@pytest.mark.filterwarnings("ignore")
def test_programs_that_name_renamed_operators(path):
    adj, x = SparseTensor.from_dense(DENSE), torch.randn(4, 2, requires_grad=True)
    assert_same_with_gradients(load(path)(adj, x), CallsPrivateOperators()(adj, x), [x])


def mean_and_messages(x):
    """What the modules with a SortedIndex and SortedEdges compute."""
    row, col = DENSE.nonzero().flip(0).t()
    means = torch.stack([x[1], x[3], (x[0] + x[2]) / 2, 0 * x[0]])
    return means.index_add(0, row, x[col] * torch.arange(14.0).view(7, 2))


@named("sorted.jit")
@pytest.mark.filterwarnings("ignore")
def test_a_script_that_takes_sorted_indices(path):
    model, x = PickledWhole(), torch.randn(4, 2, requires_grad=True)
    actual = load(path)(model.groups, model.edges, x)
    assert_same_with_gradients(actual, mean_and_messages(x.double()), [x])


@named("model.pickle")
def test_a_pickled_model_and_its_state(path):
    model, x = torch.load(path, weights_only=False), torch.randn(4, 2, requires_grad=True)
    state = torch.load(path.with_suffix(".state"), weights_only=True)
    assert all(each is getattr(fastsparse, each.__name__) for each in model.others)
    for each in model, copy.deepcopy(model), PickledWhole():
        each.load_state_dict(state)
        reference = DENSE.double() @ x.double() + mean_and_messages(x.double())
        assert_same_with_gradients(each(x), reference, [x])


def test_pickled_functions_of_the_alias_packages():
    import torch_scatter

    assert (
        pickle.loads(b"cfastsparse._dropin.portable\nscatter_sum\n.") is torch_scatter.scatter_sum
    )


@named("*.pt")
def test_matrices(path):
    matrices = torch.load(path, weights_only=True)
    for adj, dense in zip(matrices, [DENSE, DENSE.t(), DENSE != 0], strict=True):
        assert_matches(adj @ torch.eye(4), dense)
        assert_matches(adj.t().to_dense(), dense.t())


@named("*")
def test_every_operator_that_is_named_exists_and_no_path_is(path):
    with zipfile.ZipFile(path) as archive:
        contents = b"".join(map(archive.read, archive.namelist())).decode("latin-1")
    for name in re.findall(r"ops\.fastsparse\.(\w+)", contents):
        assert hasattr(torch.ops.fastsparse, name)
    assert re.findall(r"[\"' ]/\w+/[\w/.-]+\.py", contents) == []
