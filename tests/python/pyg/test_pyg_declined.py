"""Calls that no shortcut takes go to the fuser, or run as written, and the report says why."""

import copy
import functools
import pickle

import pytest
import torch
from pyg_support import (
    NODES,
    WIDTH,
    acceleration,
    assert_same_as_pyg,
    operators_run_by,
    outcomes,
    pyg,
    randn,
    random_edges,
    step,
)
from support import script, trace

import fastsparse

nn = pyg.nn
pytestmark = pytest.mark.filterwarnings("ignore:.*(beta state|torch.jit|invariant)")
LAYERS = {
    "gcn": lambda **options: nn.GCNConv(WIDTH, WIDTH, **options).double(),
    "sage": lambda **options: nn.SAGEConv(WIDTH, WIDTH, **options).double(),
    "gat": lambda **options: nn.GATConv(WIDTH, WIDTH, **options).double(),
}


@pytest.fixture
def inputs():
    return randn(NODES, WIDTH), random_edges()


def doubled(module, args, out):
    return 2 * out


@pytest.mark.parametrize(
    "register",
    [
        lambda layer: layer.register_forward_hook(doubled),
        lambda layer: layer.register_forward_pre_hook(lambda _, args: (2 * args[0], args[1])),
        lambda layer: layer.register_propagate_forward_hook(doubled),
        lambda layer: layer.register_message_forward_hook(doubled),
        lambda layer: layer.register_aggregate_forward_hook(doubled),
        lambda layer: layer.register_edge_update_forward_hook(doubled),
        lambda layer: layer.aggr_module.register_forward_hook(doubled),
        lambda layer: torch.nn.modules.module.register_module_forward_hook(doubled),
    ],
)
def test_hooks(register, inputs):
    layer = LAYERS["gat"]()
    with register(layer):
        assert_same_as_pyg(layer, *inputs)
    assert_same_as_pyg(layer, *inputs)


@pytest.mark.parametrize("aggr", ["max", "std", ["mean", "sum"]], ids=str)
def test_other_aggregations(aggr, inputs):
    assert_same_as_pyg(LAYERS["sage"](aggr=aggr), *inputs)


def test_decomposed_layers(inputs):
    layer = LAYERS["gcn"](decomposed_layers=2)
    assert_same_as_pyg(layer, *inputs)
    layer.decomposed_layers = 1
    assert_same_as_pyg(layer, *inputs)


class Squaring(nn.SAGEConv):
    def message(self, x_j):
        return x_j * x_j


def test_a_subclass(inputs):
    assert_same_as_pyg(Squaring(WIDTH, WIDTH).double(), *inputs)


def test_replaced_code(inputs, monkeypatch):
    layer, original = LAYERS["sage"](), nn.SAGEConv.message
    layer.message = lambda x_j: -x_j
    assert_same_as_pyg(layer, *inputs)
    del layer.message
    negated = functools.wraps(original)(lambda self, x_j: -x_j)
    monkeypatch.setattr(nn.SAGEConv, "message", negated)
    assert_same_as_pyg(layer, *inputs)
    monkeypatch.setattr(nn.conv.gat_conv, "softmax", lambda alpha, *_: alpha.sigmoid())
    assert_same_as_pyg(LAYERS["gat"](), *inputs)


def test_an_untested_release(inputs, monkeypatch):
    monkeypatch.setattr(pyg, "__version__", "2.80.0")
    assert_same_as_pyg(LAYERS["gcn"](), *inputs)


def test_other_input(inputs, monkeypatch):
    monkeypatch.setattr(pyg.backend, "use_segment_matmul", False)  # its heuristic refuses the types
    x, edge_index = inputs
    matrix = pyg.utils.to_torch_csr_tensor(edge_index, size=NODES).double()
    summing, relational = nn.LGConv(normalize=False), nn.RGCNConv(WIDTH, WIDTH, 2).double()
    cases = {
        "no gather was seen": (summing, x, matrix),
        "the features are not floating numbers": (summing, (9 * x).long(), edge_index),
        "fused": (relational, x, edge_index, edge_index[0]),
    }
    for reason, (layer, *args) in cases.items():
        expected = layer(*args)
        with acceleration():
            torch.testing.assert_close(layer(*args), expected)
            assert outcomes() == {reason}


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("end", [0, 1])
@pytest.mark.parametrize("bad", [-1, NODES, 2**32 + 1])
def test_a_bad_index_gets_pygs_error(name, end, bad, inputs):
    layer, (x, edge_index) = LAYERS[name](), inputs
    edge_index[end, 7] = bad
    with pytest.raises((IndexError, ValueError, RuntimeError)) as expected:
        layer(x, edge_index)
    with acceleration(), pytest.raises(expected.type) as actual:
        layer(x, edge_index)
    assert str(actual.value) == str(expected.value)


def test_sizes_that_disagree_get_pygs_error(inputs):
    with acceleration(), pytest.raises(ValueError, match="but expected size 5"):
        LAYERS["sage"]()(*inputs, size=(5, NODES))


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_built_after_the_opt_in_can_be_explained(name, inputs):
    from torch_geometric.explain.algorithm.utils import clear_masks, set_masks

    mask = torch.rand(inputs[1].size(1), dtype=torch.float64)
    with acceleration():
        layer = LAYERS[name]()
        unmasked = layer(*inputs)
        set_masks(layer, mask, inputs[1])
        masked = layer(*inputs)
        assert outcomes() == {"fused"}
    assert not torch.allclose(masked, unmasked)
    torch.testing.assert_close(masked, layer(*inputs))
    clear_masks(layer)
    assert_same_as_pyg(layer, *inputs)


@pytest.mark.parametrize("name", LAYERS)
def test_copies_and_pickles_hold_nothing_of_ours(name, inputs):
    with acceleration():
        layer = LAYERS[name]()
        expected, saved = layer(*inputs), pickle.dumps(layer)
        for twin in copy.deepcopy(layer), pickle.loads(saved):
            torch.testing.assert_close(twin(*inputs), expected)
        assert outcomes() == {"fused"}
    assert b"fastsparse" not in saved


@pytest.mark.parametrize("name", ["gcn", "sage"])
def test_compilers_and_transforms(name, inputs):
    layer, (x, edge_index) = LAYERS[name](), inputs
    expected = layer(*inputs)
    (gradient,) = torch.autograd.grad(expected.sum(), x)
    torch.compiler.reset()
    with acceleration():
        torch.testing.assert_close(
            torch.func.grad(lambda x: layer(x, edge_index).sum())(x), gradient
        )
        for transformed in script(layer), trace(layer, *inputs):
            torch.testing.assert_close(transformed(*inputs), expected)
        fastsparse.pyg_report(reset=True)
        for function in layer, lambda *args: layer(*args):
            compiled = torch.compile(function, backend="eager", fullgraph=name == "sage")
            torch.testing.assert_close(compiled(*inputs), expected)
        assert outcomes() == {"left to torch.compile (counted once for each compilation)"}


class Differences(nn.MessagePassing):
    def forward(self, x, edge_index):
        return self.propagate(edge_index, x=x)

    def message(self, x_i, x_j, index, size_i):
        return pyg.utils.softmax(x_i, index, num_nodes=size_i) * (x_j - x_i).tanh()


@pytest.mark.parametrize("aggr", ["sum", "mean", "max"])
def test_a_layer_of_ones_own_gathers_and_scatters_over_one_sort(aggr):
    layer, args = Differences(aggr), (randn(200, 40), random_edges(200, 200, 2000))
    assert_same_as_pyg(layer, *args)
    with acceleration():
        operators = operators_run_by(lambda: [step(layer, args, {}) for _ in range(2)])
    assert operators.count("group_index") == 2
    assert "aten::index_select" not in operators
    args[1][0, 0] = 200
    with acceleration(), pytest.raises(IndexError, match="Found indices in 'edge_index'"):
        layer(*args)


def test_the_report_tells_classes_of_one_name_apart(inputs):
    own = type("GCNConv", (Differences,), {"__module__": __name__})()
    with acceleration():
        assert "No layer" in str(fastsparse.pyg_report())
        for layer in LAYERS["gcn"](), own, own:
            layer(*inputs)
    report = fastsparse.pyg_report(reset=True)
    assert report == {
        "torch_geometric.nn.conv.gcn_conv.GCNConv": {"fused": 1},
        f"{__name__}.GCNConv": {"fused": 2},
    }
    assert report["GCNConv"]["fused"] == 3
    assert f"{__name__}.GCNConv\n    2 calls, 2 fused, " in str(report)
    LAYERS["gcn"]()(*inputs)
    assert fastsparse.pyg_report() == {}


@pytest.mark.parametrize(
    ("num_nodes", "num_edges", "outcome"),
    [(10, 8000, "too small to gain"), (10, 8192, "fused"), (5000, 9000, "too small to gain")],
)
def test_a_plain_sum_of_few_messages_is_left_to_pyg(num_nodes, num_edges, outcome):
    with acceleration(at_any_size=False):
        nn.SAGEConv(64, 2)(torch.ones(num_nodes, 64), torch.randint(num_nodes, (2, num_edges)))
        assert outcomes() == {outcome}


@pytest.mark.parametrize("helper", ["scatter", "softmax"])
def test_a_helper_leaves_a_bad_index_to_pyg(helper):
    src, index = torch.ones(300, 300), torch.arange(300) % 3
    options = {"dim_size": 2} if helper == "scatter" else {"num_nodes": 2}
    with acceleration(), pytest.raises(RuntimeError, match="out of bounds"):
        getattr(pyg.utils, helper)(src, index, **options)
