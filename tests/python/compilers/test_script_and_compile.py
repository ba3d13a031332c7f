import pytest
import torch
from support import assert_matches, random_entries, script
from torch import Tensor
from torch._dynamo.testing import CompileCounterWithBackend

import fastsparse
from fastsparse import SortedIndex, SparseTensor


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


def convolve(edge_index: Tensor, weight: Tensor, x: Tensor) -> Tensor:
    size = x.size(0)
    adj = SparseTensor(
        row=edge_index[0], col=edge_index[1], value=weight, sparse_sizes=(size, size)
    )
    adj = fastsparse.gcn_norm(adj.to_symmetric())
    hidden = fastsparse.matmul(adj, x).relu()
    return adj.t().matmul(hidden, "max") + fastsparse.sum(adj, 0).unsqueeze(1) * adj.get_diag()[0]


def layer(adj: SparseTensor, x: Tensor) -> Tensor:
    return adj.matmul(x) + adj.set_value(None).matmul(x, "mean")


def pool(x: Tensor, index: Tensor, ptr: Tensor) -> Tensor:
    weights = fastsparse.scatter_softmax(x, SortedIndex(index, 4), 0)
    out = fastsparse.scatter_sum(weights * x, index, 0, dim_size=4)
    out = out + fastsparse.scatter_max(x, index, 0, dim_size=4)[0]
    out = out + fastsparse.scatter_std(x, index, 0, dim_size=4)
    out = out + fastsparse.scatter_logsumexp(x, index, 0, dim_size=4)
    out = out + fastsparse.scatter(x, index, 0, dim_size=4, reduce="mul")
    out = out + fastsparse.scatter_min(x, torch.stack([index, 3 - index], 1), 0, dim_size=4)[0]
    out = out + fastsparse.scatter_mean(x.t(), index, -1, dim_size=4).t()
    return out + fastsparse.segment_csr(x, ptr, reduce="mean")


def fullgraph(function):
    return torch.compile(function, backend="aot_eager", fullgraph=True)


def assert_same_with_gradients(transformed, function, *args):
    inputs = [arg for arg in args if isinstance(arg, Tensor) and arg.requires_grad]
    actual, expected = transformed(*args), function(*args)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(y.square().sum(), inputs) for y in (actual, expected))
    )


@pytest.mark.parametrize("transform", [script, fullgraph])
def test_building_and_using_a_matrix(transform, device):
    edge_index = torch.randint(6, (2, 20), device=device)
    weight = torch.rand(20, device=device, requires_grad=True)
    x = torch.randn(6, 3, device=device, requires_grad=True)
    assert_same_with_gradients(transform(convolve), convolve, edge_index, weight, x)


@pytest.mark.parametrize("transform", [script, fullgraph])
def test_matrix_as_an_argument(transform, device):
    x = torch.randn(5, 3, device=device, requires_grad=True)
    assert_same_with_gradients(transform(layer), layer, random_entries().sparse(device), x)


@pytest.mark.parametrize("transform", [script, fullgraph])
def test_scatter_functions(transform, device):
    x = torch.randn(9, 2, device=device, requires_grad=True)
    index = torch.randint(4, (9,), device=device)
    ptr = torch.tensor([1, 3, 3, 7, 8], device=device)
    assert_same_with_gradients(transform(pool), pool, x, index, ptr)


@pytest.mark.parametrize(
    "name", [n for n in fastsparse.__all__ if n.startswith(("scatter", "segment", "gather"))]
)
def test_every_scatter_function_scripts(name):
    function = getattr(fastsparse, name)
    args = (torch.randn(3), torch.tensor([0, 1, 1, 3] if name.endswith("csr") else [0, 2, 2]))
    torch.testing.assert_close(script(function)(*args), function(*args))


def test_new_sizes_and_filled_caches_do_not_recompile():
    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(layer, backend=counter, fullgraph=True)
    for step in range(6):
        adj = random_entries(8 + step, 20 + step, 30 + step).sparse()
        x = torch.randn(20 + step, 3, requires_grad=True)
        assert_same_with_gradients(compiled, layer, adj.fill_cache_() if step % 2 else adj, x)
    assert counter.frame_count == 2


def test_operator_stays_right_on_both_sides_when_compiled():
    entries, x = random_entries(5, 5), torch.randn(5, 5, dtype=torch.float64)
    adj = entries.sparse()
    assert_matches(torch.compile(lambda a, x: a @ x, backend="eager")(adj, x), entries.dense() @ x)
    assert_matches(torch.compile(lambda a, x: x @ a, backend="eager")(adj, x), x @ entries.dense())


@pytest.mark.parametrize("expression", ["a @ x", "x @ a", "a * x[:1]", "x[:1] + a", "a / x[:1]"])
def test_one_graph_refuses_an_operator_with_a_tensor_and_names_the_method(expression):
    adj, x = random_entries(5, 5).sparse(), torch.randn(5, 5, dtype=torch.float64)
    function = eval(f"lambda a, x: {expression}")
    advice = None if "/" in expression else r"A\.matmul\(x\) for A @ x, A\.rmatmul"
    with pytest.raises(Exception, match=advice):
        fullgraph(function)(adj, x)
    torch.compiler.reset()
    actual, expected = torch.compile(function, backend="eager")(adj, x), function(adj, x)
    assert torch.equal(actual.to_dense(), expected.to_dense())


def test_matrix_features_compile_into_one_graph():
    def function(a, x):
        assert not torch.is_tensor(a)
        return (-a.T * 2 / 3).matmul(x) + a.rmatmul(x.t()).t() * a.shape[0] * a.size()[1]

    x = torch.randn(7, 2, dtype=torch.float64, requires_grad=True)
    assert_same_with_gradients(fullgraph(function), function, random_entries().sparse(), x)


@pytest.mark.slow
def test_inductor_may_reuse_index_buffers():
    """Each pattern dies before the next, of the same size, is computed."""

    def gradient_steps(rowptr, col, x):
        for shift in range(3):
            adj = SparseTensor(None, rowptr, (col + shift) % 6, None, (6, 6), True, True)
            x = torch.func.grad(lambda y, adj=adj: adj.matmul(y).square().sum())(x)
        return x

    rowptr, col, _ = random_entries(6, 6).sparse().csr()
    x = torch.randn(6, 2)
    compiled = torch.compile(gradient_steps, fullgraph=True)
    for _ in range(2):
        torch.testing.assert_close(compiled(rowptr, col, x), gradient_steps(rowptr, col, x))
