"""Fused layers and compiled products wait no more than the code that they replace.

Waits are those of our operators in the simulation, and those that torch's would have on a GPU.
"""

import contextlib

import pytest
import torch
from fuse_support import EDGES, NODES, Layer, added, fusion, small_tiles  # noqa: F401 - a fixture
from pretend_gpu import counting_waits
from pyg_support import WIDTH, acceleration, outcomes, pyg
from torch.nn import Linear, ReLU, Sequential

import fastsparse
from fastsparse import SparseTensor
from fastsparse._fuse import graphs
from fastsparse._ops.registration.library import LIBRARY

pytestmark = pytest.mark.filterwarnings("ignore:.*(beta state|pyg-lib|torch.jit|invariant)")


@pytest.fixture
def counting(simulator, pretend):
    @contextlib.contextmanager
    def count():
        before = simulator.costs()[2] + pretend.host_waits
        with counting_waits() as counts:
            yield counts
        counts["waits"] += simulator.costs()[2] + pretend.host_waits - before
        counts["sorts"] = counts["group_index"] + counts["csr2csc"] + counts["index_sort"]

    return count


def new_graph():
    return torch.randint(NODES - 1, (2, EDGES))


def features(rows=NODES):
    return torch.randn(rows, WIDTH, dtype=torch.float64, requires_grad=True)


def network(width=2 * WIDTH):
    return Sequential(Linear(width, WIDTH), ReLU(), Linear(WIDTH, WIDTH)).double()


def by_hand(message, *modules):
    def function(x, edge_index):
        src, dst = edge_index
        return added(message(x, src, dst, *modules), dst)

    return Layer(function)


def mean_of_segments(x, edge_index):
    pointers = torch.arange(NODES + 1) * 4 + 3  # which leave out edges at both ends
    return fastsparse.segment_csr(x[edge_index[0]], pointers, reduce="mean")


def edge_network(x, src, dst, mlp):
    return mlp(torch.cat([x[dst], x[src] - x[dst]], 1))


def attention(x, src, dst):
    weights = fastsparse.scatter_softmax((x[dst] * x[src]).sum(1), dst, 0, dim_size=NODES)
    return weights[:, None] * x[src]


LAYERS = {
    "sum": lambda: by_hand(lambda x, src, dst: x[src]),
    "gated": lambda: by_hand(lambda x, src, dst: (x[dst] + x[src]).sigmoid() * x[src]),
    "attention": lambda: by_hand(attention),
    "network": lambda: by_hand(edge_network, network()),
    "segments": lambda: Layer(mean_of_segments),
    "GINConv": lambda: pyg.nn.GINConv(network(WIDTH)),
    "SAGEConv": lambda: pyg.nn.SAGEConv(WIDTH, WIDTH),
    "SAGEConv, max": lambda: pyg.nn.SAGEConv(WIDTH, WIDTH, aggr="max"),
    "EdgeConv": lambda: pyg.nn.EdgeConv(network()),
    "GraphConv": lambda: pyg.nn.GraphConv(WIDTH, WIDTH),
    "GCNConv, no loops": lambda: pyg.nn.GCNConv(WIDTH, WIDTH, add_self_loops=False),
    "GATConv, no loops": lambda: pyg.nn.GATConv(WIDTH, WIDTH, add_self_loops=False),
    "TransformerConv": lambda: pyg.nn.TransformerConv(WIDTH, WIDTH),
}
each_layer = pytest.mark.parametrize("name", LAYERS)


def step(layer, x, *graph):
    """Two layers on one graph, forward and backward."""
    out = layer(layer(x, *graph).tanh(), *graph)
    return out, *torch.autograd.grad(out, x, out)


@each_layer
def test_a_layer_never_waits_and_sorts_a_graph_once(counting, name):
    layer, x, graph = LAYERS[name]().double(), features(), new_graph()
    expected = step(layer, x, graph)
    with acceleration():
        with counting() as new:
            results = step(layer, x, graph)
        with counting() as fixed:
            step(layer, x, graph)
        assert outcomes() == {"fused"}
    torch.testing.assert_close(results, expected)
    assert (new["waits"], fixed["waits"]) == (0, 0)
    if name not in ("attention", "segments"):  # whose own code makes or sorts an index
        assert (new["sorts"] > 0, fixed["sorts"]) == (True, 0)


@each_layer
def test_a_capture_reads_nothing_that_was_kept(counting, pretend, name):
    """A replay follows edits that no version counts, as this capture has to."""
    layer, x, graph, other = LAYERS[name]().double(), features(), new_graph(), new_graph()
    expected = step(layer, x, other)
    with acceleration():
        layer(x, graph)
        graph.data.copy_(other)
        with pretend.capturing(), counting() as captured:
            results = step(layer, x, graph)
        assert outcomes() == {"fused"}
    torch.testing.assert_close(results, expected)
    assert (captured["waits"], captured["_require_unedited"]) == (0, 0)


@pytest.mark.parametrize("name", ["sum", "GraphConv"])
def test_nothing_is_kept_of_indices_that_a_replay_writes(counting, pretend, name):
    layer, x = LAYERS[name]().double(), features()
    with acceleration(), pretend.capturing():
        out = layer(x, new_graph())
    for context in pretend.capturing, contextlib.nullcontext:
        for _ in range(2):
            with context(), counting() as backward:
                torch.autograd.grad(out, x, out, retain_graph=True)
            assert backward["sorts"] == 1


@pytest.mark.parametrize("name", ["gated", "SAGEConv", "GraphConv"])
def test_inference_follows_edits_without_a_version_or_a_wait(counting, name):
    layer, x = LAYERS[name]().double(), features()
    with torch.inference_mode():
        graph, other = new_graph(), new_graph()
        expected = layer(x, other)
        with acceleration(), counting() as counts:
            layer(x, graph)
            out = layer(x, graph.copy_(other))
            assert outcomes() == {"fused"}
    torch.testing.assert_close(out, expected)
    assert counts["waits"] == 0


@pytest.mark.parametrize(
    ("name", "options", "per_edge", "waits"),
    [
        ("GCNConv", {}, None, 1),
        ("GCNConv", {}, lambda: torch.rand(EDGES).double(), 2),
        ("GATConv", {}, None, 1),
        ("GATv2Conv", {"edge_dim": WIDTH, "fill_value": "max"}, lambda: features(EDGES), 1),
        ("RGCNConv", {"num_relations": 2, "num_bases": 1}, lambda: torch.arange(EDGES) % 2, 2),
        ("RGCNConv", {"num_relations": 9, "num_bases": 1}, lambda: torch.arange(EDGES) % 7, 2),
    ],
)
def test_a_layer_that_masks_edges_waits_less_than_pygs(
    counting, monkeypatch, name, options, per_edge, waits
):
    monkeypatch.setattr(pyg.backend, "use_segment_matmul", False)  # its heuristic runs on the host
    layer, graph = getattr(pyg.nn, name)(WIDTH, WIDTH, **options).double(), new_graph()
    graph[1] = (graph[0] + 1 + graph[1]) % NODES
    graph[:, 0] = 2  # the only loop
    args = layer, features(), graph, *([per_edge()] if per_edge else [])
    with counting() as of_pyg:
        expected = step(*args)
    with acceleration():
        with counting() as new:
            results = step(*args)
        with counting() as fixed:
            step(*args)
        assert outcomes() == {"fused"}
    torch.testing.assert_close(results, expected)
    assert (new["waits"], fixed["waits"]) == (waits, 0)
    assert 2 * waits <= of_pyg["waits"]


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("name", ["GATConv", "APPNP"])
def test_a_layer_that_needs_its_new_list_of_edges_waits_once(counting, name, mode):
    layer, options = {
        "GATConv": (pyg.nn.GATConv(WIDTH, WIDTH).double(), {"return_attention_weights": True}),
        "APPNP": (pyg.nn.APPNP(1, 0.1, dropout=0.5), {}),
    }[name]
    with mode(), acceleration(), counting() as counts:
        layer(features(), new_graph(), **options)
    assert counts["waits"] == 1


def test_negative_subscripts_count_from_the_end(counting):
    def function(x, src, dst):
        return x.new_zeros(x.shape).index_put((dst,), x[src] * x[dst], accumulate=True)

    args = Layer(function), features(), *torch.randint(-NODES, NODES, (2, EDGES))
    expected = step(*args)
    with fusion(), counting() as counts:
        torch.testing.assert_close(step(*args), expected, check_stride=True)
    assert outcomes() == {"fused"}
    assert counts["sorts"] == 2


@pytest.mark.parametrize("name", ["sum", "gated", "network", "SAGEConv", "GraphConv"])
@pytest.mark.parametrize(("row", "bad"), [(0, NODES), (0, 1 << 32), (1, NODES), (1, -1)])
def test_every_call_reports_a_bad_index(simulator, pretend, name, row, bad):
    layer, x, graph = LAYERS[name]().double(), features(), new_graph()
    graph[row, 3] = bad

    def call():
        layer(x, graph)
        fastsparse.check_errors()

    with acceleration():
        for _ in range(4):  # the first may end before it has sorted the graph
            with pytest.raises((IndexError, ValueError)):
                call()
            with contextlib.suppress(IndexError, ValueError):
                fastsparse.check_errors()  # so that the next call has to find it anew


def test_a_gpu_fuses_only_what_is_larger_than_on_a_cpu(simulator, pretend):
    layer, edges = pyg.nn.SimpleConv(), torch.randint(NODES, (2, 1 << 14))
    with acceleration(at_any_size=False):
        layer(torch.ones(NODES, 64), edges)
        assert outcomes() == {"too small to gain"}


def test_an_operator_in_python_is_tagged_only_if_it_fills_a_cache(counting):
    """The others wait for nothing but the size of a result."""
    names = {name.removeprefix("fastsparse::") for name in LIBRARY._op_defs}
    operators = {name: getattr(torch.ops.fastsparse, name).default for name in names}
    for each in operators.values():
        is_traced = each.has_kernel_for_dispatch_key(torch.DispatchKey.CompositeExplicitAutograd)
        has_cache = any(argument.name == "cache" for argument in each._schema.arguments)
        assert (torch.Tag.cudagraph_unsafe in each.tags) == (is_traced and has_cache)

    adj = SparseTensor.from_edge_index(new_graph(), None, (NODES, NODES))
    weight, basis = torch.randn(2, WIDTH, 3).double(), torch.rand(2, EDGES).double().t()
    with counting() as counts:
        fastsparse.aggregate(adj, features(), features(EDGES), reduce="max")
        fastsparse.spline_weighting(features(EDGES), weight, basis, new_graph().t() % 2)
    assert (counts["_message_argmax"], counts["_spline_product"], counts["waits"]) == (1, 1, 0)


def compiled(function):
    torch.compiler.reset()
    return torch.compile(function, backend="aot_eager", fullgraph=True)


@pytest.mark.parametrize("reduce", ["sum", "mean", "max"])
def test_a_compiled_product_never_waits_and_transposes_once(counting, reduce):
    adj, x = SparseTensor.from_edge_index(new_graph(), None, (NODES, NODES)), features()

    def product(x, adj):
        return adj.matmul(x, reduce)

    run = compiled(product)
    step(run, x, adj)
    adj = SparseTensor.from_edge_index(new_graph(), None, (NODES, NODES))
    with counting() as new:
        results = step(run, x, adj)
    with counting() as fixed:
        step(run, x, adj)
    torch.testing.assert_close(results, step(product, x, adj))
    assert (new["waits"], fixed["waits"], fixed["sorts"]) == (0, 0, 0)
    assert new["sorts"] <= 1


def test_a_token_gives_its_transpose_only_to_the_plans_own_indices(counting):
    first, second = (SparseTensor.from_edge_index(new_graph(), None, (NODES, NODES)) for _ in "ab")
    plans, x = [first.storage._plan, second.storage._plan], features().detach()
    buffers = [each.clone() for each in (plans[0].rowptr(), plans[0].col)]
    for plan, adj in zip(plans, (first, second), strict=True):
        own = plan.rowptr(), plan.col
        for indices in own, list(map(torch.Tensor.copy_, buffers, own)):
            with counting() as counts:
                out = torch.ops.fastsparse.spmm_transposed(*indices, None, x, NODES, plans[0].token)
            torch.testing.assert_close(out, adj.to_dense().double().T @ x)
            assert counts["waits"] == 0


def test_a_compiled_layer_can_be_captured(counting, pretend):
    def backend(module, inputs):
        assert graphs.rewrite(module.graph)
        module.recompile()
        return torch._dynamo.lookup_backend("aot_eager")(module, inputs)

    layer, x, graph = LAYERS["gated"](), features(), new_graph()
    expected = step(layer, x, graph)
    torch.compiler.reset()
    run = torch.compile(layer.function, backend=backend, fullgraph=True)
    with fusion():
        step(run, x, graph)
        with pretend.capturing(), counting() as counts:
            results = step(run, x, graph)
    torch.testing.assert_close(results, expected)
    assert (counts["_run_message_program"], counts["waits"]) == (4, 0)
