"""torch.export, Inductor, torch.func and autocast, with a SparseTensor as an argument."""

import io

import pytest
import torch
from support import assert_matches, random_entries
from torch._dynamo.testing import CompileCounterWithBackend
from torch.autograd import forward_ad

import fastsparse


class Convolution(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(3, 4)

    def forward(self, adj, x):
        hidden = self.linear(x)
        return adj.matmul(hidden).relu() + adj.set_value(None).matmul(hidden, "max")


def mini_batch(step):
    adj = random_entries(8 + step, 20 + step, 30 + step).sparse(dtype=torch.float32)
    return adj, torch.randn(20 + step, 3, requires_grad=True)


def assert_same_with_gradient(actual, expected, x):
    torch.testing.assert_close(actual, expected)
    gradients = [torch.autograd.grad(out.square().sum(), x) for out in (actual, expected)]
    torch.testing.assert_close(*gradients)


def test_an_exported_program_is_saved_and_takes_other_sizes():
    model, shapes, file = Convolution(), torch.export.AdditionalInputs(), io.BytesIO()
    shapes.add(mini_batch(0))
    shapes.add(mini_batch(1))
    torch.export.save(torch.export.export(model, mini_batch(0), dynamic_shapes=shapes), file)
    file.seek(0)
    adj, x = mini_batch(5)
    assert_same_with_gradient(torch.export.load(file).module()(adj, x), model(adj, x), x)


@pytest.mark.parametrize("strict", [False, True])
def test_export_leaves_its_example_usable(strict):
    model, (adj, x) = Convolution(), mini_batch(0)
    program = torch.export.export(model, (adj, x), strict=strict)
    assert_same_with_gradient(program.module()(adj, x), model(adj, x), x)


@pytest.mark.slow
def test_inductor_compiles_once_for_all_mini_batches():
    torch.compiler.reset()
    model, counter = Convolution(), CompileCounterWithBackend("inductor")
    compiled = torch.compile(model, backend=counter, fullgraph=True, dynamic=True)
    for step in range(4):
        adj, x = mini_batch(step)
        assert_same_with_gradient(compiled(adj, x), model(adj, x), x)
    assert counter.frame_count == 1


def test_structural_operations_compile_whole():
    def rearranged(adj, x):
        part = fastsparse.cat([adj, adj], (0, 1)).index_select(0, torch.tensor([9, 2, 2]))
        return part.narrow(1, 10, 20).mul(x[:3, :1]).matmul(x)

    torch.compiler.reset()
    adj, x = mini_batch(0)
    compiled = torch.compile(rearranged, backend="aot_eager", fullgraph=True)
    assert_same_with_gradient(compiled(adj, x), rearranged(adj, x), x)


def test_func_transforms_take_a_matrix(device):
    entries, xs = random_entries(), torch.randn(4, 5, 2, dtype=torch.float64)
    adj, dense = entries.sparse(device), entries.dense()

    def loss(matrix, x):
        return (matrix @ x).sin().sum()

    for transform in [
        lambda f: torch.vmap(torch.func.grad(f, argnums=1), in_dims=(None, 0)),
        lambda f: torch.func.hessian(f, argnums=1),
        lambda f: lambda a, x: torch.func.jvp(lambda y: f(a, y), (x,), (x,))[1],
    ]:
        assert_matches(transform(loss)(adj, xs.to(device)), transform(loss)(dense, xs))


def test_vmap_over_values(device):
    adj = random_entries(unique=True).sparse(device)
    values = torch.randn(3, adj.nnz(), dtype=torch.float64, device=device)
    x = torch.randn(5, 2, dtype=torch.float64, device=device)
    expected = torch.stack([adj.set_value(value, "coo").to_dense() @ x for value in values])
    torch.testing.assert_close(torch.vmap(lambda v: adj.set_value(v, "coo") @ x)(values), expected)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast_follows_the_dense_operand(dtype, device):
    entries = random_entries(unique=True)
    adj = entries.sparse(device, torch.float32).requires_grad_()
    x, index = torch.randn(5, 3, device=device), torch.tensor([0, 1, 1, 0, 2, 2, 2], device=device)
    weight = torch.eye(3, device=device, requires_grad=True)

    def step():
        hidden = adj @ (x @ weight)
        out = fastsparse.scatter_sum(
            fastsparse.scatter_softmax(hidden, index, 0) * hidden, index, 0
        )
        return out, *torch.autograd.grad(out.sum(), [adj.storage.value(), weight])

    with torch.autocast(device.type, dtype):
        assert (adj @ x).dtype == torch.float32
        actual = step()
    assert [part.dtype for part in actual] == [dtype, torch.float32, torch.float32]
    torch.testing.assert_close(actual, step(), check_dtype=False, atol=0.1, rtol=0.05)


def by_dual_numbers(function, x, tangent):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(function(forward_ad.make_dual(x, tangent))).tangent


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
@pytest.mark.parametrize("jvp", [by_dual_numbers, lambda f, x, t: torch.func.jvp(f, (x,), (t,))[1]])
def test_forward_mode_inside_compiled_code(jvp, backend):
    entries = random_entries(5, 5)
    adj, x, tangent = entries.sparse(), *torch.randn(2, 5, dtype=torch.float64)
    torch.compiler.reset()
    compiled = torch.compile(
        lambda x, t: jvp(lambda each: adj.matmul(each) + each, x, t), backend=backend
    )
    torch.testing.assert_close(
        compiled(x.clone(), tangent.clone()), entries.dense() @ tangent + tangent
    )
