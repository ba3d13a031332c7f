"""The functions of torch_cluster and torch_spline_conv under the compilers, and as aliases."""

import pytest
import torch
from support import REPOSITORY, run_python, script

import fastsparse
from fastsparse._api.edge_lists import walk_edge_list

T = torch.tensor
OPTIONAL_ALIASES = REPOSITORY / "python/aliases/_fastsparse_optional"


def calls(size):
    x, y, batch = torch.rand(size, 3), torch.rand(4, 3), torch.arange(size) // (size - 3)
    row, col = edge_index = torch.randint(size, (2, 3 * size))
    spline = T([3, 3, 3]), T([1, 1, 0], dtype=torch.uint8)
    weight = torch.randn(27, 3, 2)
    return {
        "knn": (x, y, 3),
        "knn cosine": (x, y, 3, batch, T([0, 0, 1, 1]), True),
        "knn_graph": (x, 20),
        "radius": (x, y, 0.5),
        "radius_graph": (x, 0.5, batch),
        "nearest": (x, y),
        "periodic_radius_graph": (x, 0.7, torch.eye(3), batch, T([True, False, True])),
        "knn_adj": (x, None, 3, batch),
        "radius_adj": (x, y, 0.5),
        "periodic_radius_adj": (x, 0.7, torch.eye(3)),
        "fps": (x, batch, 0.5),
        "fps count": (x, None, None, True, None, None, 4),
        "grid_cluster": (x, T([0.3, 0.3, 0.3])),
        "graclus_cluster": (row, col),
        "random_walk": (row, col, row[:5], 4, 0.5, 2.0),
        "neighbor_sampler": (T([1, 0]), T([0, 4, size]), 2.0),
        "spline_basis": (x, *spline, 2),
        "spline_weighting": (x, weight, torch.rand(size, 2), torch.randint(27, (size, 2))),
        "spline_conv": (x, edge_index, torch.rand(3 * size, 3), weight, *spline),
    }


def as_tensors(result):
    if isinstance(result, tuple):
        return [as_tensors(each) for each in result]
    return result if isinstance(result, torch.Tensor) else list(result.csr()[:2])


def assert_same_results(function, other, name):
    for size in 9, 14:
        arguments, results = calls(size)[name], []
        for each in function, other:
            torch.manual_seed(size)
            results.append(as_tensors(each(*arguments)))
        torch.testing.assert_close(*results)


@pytest.mark.parametrize("name", list(calls(9)))
def test_fullgraph(name):
    torch.compiler.reset()
    function = getattr(fastsparse, name.split()[0])
    compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
    assert_same_results(compiled, function, name)


@pytest.mark.parametrize("name", list(calls(9)))
def test_script(name):
    function = walk_edge_list if name == "random_walk" else getattr(fastsparse, name.split()[0])
    assert_same_results(script(function), function, name)


@pytest.mark.slow
def test_a_model_that_builds_its_graph_compiles_with_gradients():
    def energy(pos):
        source, target = fastsparse.radius_graph(pos, 0.6)
        lengths = (pos[source] - pos[target]).norm(dim=1)
        return fastsparse.scatter_sum(lengths, target, 0, None, len(pos)).square().sum()

    pos = torch.rand(20, 3, requires_grad=True)
    forces = [
        torch.autograd.grad(f(pos), pos) for f in (torch.compile(energy, fullgraph=True), energy)
    ]
    torch.testing.assert_close(*forces)


@pytest.mark.slow
def test_the_aliases_appear_only_when_asked_for():
    code = "from importlib.util import find_spec as find; import fastsparse\n"
    code += "print([find(name) is not None for name in ('torch_cluster', 'torch_spline_conv')])"
    assert run_python(code) == "[False, False]"
    assert run_python(code, path=[OPTIONAL_ALIASES]) == "[True, True]"


@pytest.mark.slow
def test_the_aliases_have_submodules_and_operators():
    code = """
import unittest, torch, fastsparse, torch_cluster, torch_spline_conv
from torch_cluster.rw import random_walk
from torch_spline_conv.conv import spline_conv
assert torch_cluster.knn is fastsparse.knn and spline_conv is fastsparse.spline_conv
assert "batch_size" in torch_cluster.knn.__doc__  # PyG looks for it there
T, ops = torch.tensor, torch.ops.torch_cluster
x, ptr, ring = T([[0.0], [1.0], [3.0], [4.0]]), T([0, 3, 4]), (T([0, 1, 2]), T([1, 0]))
assert ops.knn(x, x, ptr, ptr, 2, False, 1)[1].tolist() == [0, 1, 1, 0, 2, 1, 3]
assert ops.radius(x, x, ptr, ptr, 1.5, 9, 1, True).tolist() == [[0, 1], [1, 0]]
assert ops.nearest(x + 0.9, x, ptr, ptr).tolist() == [1, 1, 2, 3]
assert ops.fps(x, ptr, T(0.5), False).tolist() == [0, 2, 3]
assert ops.grid(x, T([2.0]), None, None).tolist() == [0, 0, 1, 2]
assert ops.graclus(*ring, None).tolist() == [0, 0]
assert [t.tolist() for t in ops.random_walk(*ring, T([1]), 2, 1, 1)] == [[[1, 0, 1]], [[1, 0]]]
assert len(ops.neighbor_sampler(T([0]), ptr, 1, -1.0)) == 1
assert len(ops.fps(torch.zeros(100, 1), T([0, 100]), T(0.3), True).unique()) == 30
for call, cause in [
    (lambda: ops.knn(x, x, ptr, None, 1, False, 1), "other side has no batch"),
    (lambda: ops.radius(x, x, None, ptr, 1.0, 9, 1), "other side has no batch"),
    (lambda: ops.fps(x[:, None], ptr, T(0.5), False), "stack of clouds"),
    (lambda: ops.grid(x, T([2.0]), None, T([1.0])), "outside the grid"),
]:
    with unittest.TestCase().assertRaisesRegex(ValueError, cause):
        call()
ops = torch.ops.torch_spline_conv
basis, index = ops.spline_basis(T([[0.25]]), T([2]), T([True]), 1)
assert ops.spline_weighting(x[1:2], x[1:3, None], basis, index).item() == 1.5
print(torch_cluster.__version__, torch_spline_conv.__version__)
"""
    assert run_python(code, path=[OPTIONAL_ALIASES]) == "1.6.3 1.2.2"
