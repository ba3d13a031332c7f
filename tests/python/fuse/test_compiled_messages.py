"""The backend "fastsparse", and Inductor around our kernels."""

import pytest
import torch
from fuse_support import NODES, added, derivatives, ends, no_thresholds, outcomes, randn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

import fastsparse
import torch_scatter
from fastsparse._fuse import graphs

pytestmark = pytest.mark.slow
WIDTH = 16


@pytest.fixture(autouse=True)
def _fresh():
    torch.compiler.reset()
    fastsparse.pyg_report(reset=True)
    with no_thresholds():
        yield


def gated(x, src, dst):
    first, second = (x[src] + x[dst]).chunk(2, -1)
    message = functional.relu(first - 1, True)[:, None] * second.view(second.shape[0], 8, 1)
    message *= 2
    return torch.zeros(len(x), 8, 8, dtype=x.dtype).index_add_(0, dst, message.sigmoid())


def through_torch_scatter(x, src, dst):
    message = x.index_select(0, src).tanh()
    return [torch_scatter.scatter(message, dst, 0, None, len(x), how) for how in ("mean", "max")]


def with_edits_and_a_stored_message(x, src, dst):
    own, index = x * 1, src - len(x)
    gathered = own[index]
    own.mul_(3)
    stored = (gathered * own[dst]).cumsum(1)
    slots = dst[:, None].expand_as(stored)
    largest = torch.zeros_like(x).scatter_reduce(
        0, slots, stored * x[src], "amax", include_self=False
    )
    return largest, gathered


def with_a_network(x, src, dst):
    by_edge = functional.linear(torch.stack([src, dst], 1).to(x.dtype), x[:8].view(-1, 2)[:WIDTH])
    hidden = functional.linear(torch.cat([x[dst], x[src] - x[dst]], 1), x[:8].view(4, -1), x[8, :4])
    hidden = functional.batch_norm(hidden, None, None, training=True).tanh()
    return added(hidden @ x[:4] * by_edge.sin(), dst)


def in_a_checkpoint(x, src, dst):
    return checkpoint(gated, x, src, dst, use_reentrant=False)


def with_a_graph_break(x, src, dst):
    vector = x[src] - x[dst]
    energy = added(vector.square(), dst).sin().sum()
    torch._dynamo.graph_break()
    return torch.autograd.grad(energy, vector, create_graph=True)[0]


FUNCTIONS = [
    gated,
    through_torch_scatter,
    with_edits_and_a_stored_message,
    in_a_checkpoint,
    with_a_network,
]


@pytest.mark.parametrize("function", [*FUNCTIONS, with_a_graph_break])
def test_the_backend_keeps_second_derivatives(function):
    compiled = torch.compile(function, backend="fastsparse", dynamic=True)
    for num_edges in 50, 77, 0:
        args = randn(NODES, WIDTH), *ends("cpu", num_edges)
        with torch.compiler.set_stance("fail_on_recompile" if num_edges == 77 else "default"):
            torch.testing.assert_close(derivatives(compiled, args), derivatives(function, args))
    assert outcomes() & {"fused", "partly fused"} or function is in_a_checkpoint


def test_a_model_without_a_graph_keeps_its_products():
    layers = torch.nn.Embedding(NODES, WIDTH), torch.nn.Linear(WIDTH, WIDTH)
    compiled = torch.compile(torch.nn.Sequential(*layers), backend="fastsparse")
    with torch.profiler.profile() as profile:
        compiled(torch.randint(NODES, (12, 5)))
    assert "fastsparse::_message_program" not in {event.name for event in profile.events()}


def test_the_report_names_the_line():
    class Summing(torch.nn.Module):
        def forward(self, x, src, dst):
            return added(x[src].cumsum(1), dst)

    torch.compile(torch.nn.Identity(), backend="fastsparse")(torch.ones(1))
    torch.compile(Summing(), backend="fastsparse")(randn(NODES, WIDTH), *ends())
    line = f"{__file__}:{Summing.forward.__code__.co_firstlineno + 1}"
    assert fastsparse.pyg_report()[f"compiled code at {line}"] == {
        "partly fused": 1,
        f"cumsum at {line}": 1,
    }


@pytest.mark.parametrize("function", FUNCTIONS)
def test_inductor_keeps_our_kernels(function, before_inductor):
    compiled = torch.compile(function, dynamic=True, fullgraph=True)
    for num_edges in 50, 77:
        args = randn(NODES, WIDTH), *ends("cpu", num_edges)
        stance = "fail_on_recompile" if num_edges == 77 else "default"
        with torch.compiler.set_stance(stance), torch.profiler.profile() as profile:
            actual = derivatives(compiled, args, 1)
        torch.testing.assert_close(actual, derivatives(function, args, 1))
    assert "fastsparse::_message_program" in {event.name for event in profile.events()}
    args[1][3] = 2 * NODES
    with pytest.raises(IndexError):
        compiled(*args)


@pytest.fixture
def before_inductor():
    graphs.install()
    yield
    graphs.install(False)


def test_nodes_that_inductor_has_added(before_inductor):
    def function(x, src, dst):
        return added(torch.cat([x[dst], x[src] - x[dst]], dim=-1).tanh(), dst)

    args = randn(NODES, WIDTH), *ends()
    actual = derivatives(torch.compile(function), args, 1)
    torch.testing.assert_close(actual, derivatives(function, args, 1))


def test_a_width_that_must_stay_dynamic(before_inductor):
    def function(x, columns):
        return x[:, columns].sin(), x[x[:, 0] > 0][:, columns].sum(0)

    args = torch.randn(40, WIDTH), torch.arange(8)
    torch._dynamo.mark_dynamic(args[0], 0)
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        torch.testing.assert_close(torch.compile(function)(*args), function(*args))
