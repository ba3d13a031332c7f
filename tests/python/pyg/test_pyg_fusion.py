"""Fused layers give PyG's results and derivatives, whatever form the input has."""

import copy
from typing import NamedTuple

import pytest
import torch
from pyg_support import (
    EDGE_DIM,
    NODES,
    RELATIONS,
    WIDTH,
    acceleration,
    assert_same_as_pyg,
    operators_run_by,
    outcomes,
    pyg,
    randn,
    random_edges,
)

from fastsparse import SparseTensor

nn = pyg.nn


class Case(NamedTuple):
    make: object
    per_edge: str | None = None
    is_bipartite: bool = True


def attention(layer_type, **fixed):
    return lambda **options: layer_type(WIDTH, 3, heads=2, **fixed | options)


def plain(layer_type, *args, **fixed):
    return lambda **options: layer_type(*args, **fixed | options)


def gin(layer_type, **fixed):
    return lambda **options: layer_type(torch.nn.Linear(WIDTH, WIDTH), **fixed | options)


NORMALIZING = {
    "gcn": plain(nn.GCNConv, WIDTH, WIDTH),
    "gcn2": plain(nn.GCN2Conv, WIDTH, 0.1),
    "lg": plain(nn.LGConv),
    "appnp": plain(nn.APPNP, 2, 0.1),
    "sg": plain(nn.SGConv, WIDTH, WIDTH, K=2),
}
ATTENTION = {"gat": nn.GATConv, "gatv2": nn.GATv2Conv, "transformer": nn.TransformerConv}
CASES = {
    **{name: Case(make, None, False) for name, make in NORMALIZING.items()},
    **{f"{name} weighted": Case(make, "edge_weight", False) for name, make in NORMALIZING.items()},
    **{name: Case(attention(layer)) for name, layer in ATTENTION.items()},
    **{
        f"{name} edges": Case(attention(layer, edge_dim=EDGE_DIM), "edge_attr")
        for name, layer in ATTENTION.items()
    },
    "sage": Case(plain(nn.SAGEConv, WIDTH, WIDTH)),
    "gin": Case(gin(nn.GINConv, train_eps=True)),
    "gine": Case(gin(nn.GINEConv, edge_dim=EDGE_DIM), "edge_attr"),
    "graph": Case(plain(nn.GraphConv, WIDTH, WIDTH)),
    "graph weighted": Case(plain(nn.GraphConv, WIDTH, WIDTH), "edge_weight"),
    "rgcn": Case(plain(nn.RGCNConv, WIDTH, WIDTH, RELATIONS), "edge_type"),
}
WITHOUT_SHORTCUT = "sage", "gin", "gine"
each_case = pytest.mark.parametrize("name", CASES)


def call_of(name, edge_index, x=None, **options):
    """A layer in float64, and the arguments of a call."""
    case, device, num_edges = CASES[name], edge_index.device, edge_index.size(1)
    x = randn(NODES, WIDTH, device=device) if x is None else x
    arguments = {"x": x, "edge_index": edge_index} | ({"x_0": x} if "gcn2" in name else {})
    per_edge = {
        "edge_weight": (torch.rand(num_edges, device=device) + 0.5).double().requires_grad_(),
        "edge_attr": randn(num_edges, EDGE_DIM, device=device),
        "edge_type": torch.randint(RELATIONS, (num_edges,), device=device),
    }
    if case.per_edge:
        arguments[case.per_edge] = per_edge[case.per_edge]
    return case.make(**options).to(device, torch.float64), arguments


def check(name, edge_index, x=None, **options):
    layer, arguments = call_of(name, edge_index, x, **options)
    assert_same_as_pyg(layer, **arguments)


def as_adj_t(arguments, sizes=(NODES, NODES)):
    """Moves what belongs to the edges into the values."""
    value = next(
        (arguments.pop(k) for k in list(arguments) if k[5:] != "index" and "edge" in k), None
    )
    source, target = arguments["edge_index"]
    adj_t = SparseTensor(row=target, col=source, value=value, sparse_sizes=sizes)
    return arguments | {"edge_index": adj_t}


@each_case
@pytest.mark.parametrize("options", [{}, {"flow": "target_to_source"}, {"aggr": "mean"}], ids=str)
def test_edge_index(name, options, device):
    check(name, random_edges(device=device), **options)


@each_case
def test_no_edges(name, device):
    layer, arguments = call_of(name, random_edges(num_edges=0, device=device))
    outcome = "too small to gain" if name in WITHOUT_SHORTCUT else "fused"
    assert_same_as_pyg(layer, **arguments, outcome=outcome)


@each_case
def test_no_loops(name):
    check(name, random_edges()[:, 4:])


@each_case
def test_strided_int32_input(name):
    edge_index = random_edges().int().t().contiguous().t()
    layer, arguments = call_of(name, edge_index, randn(WIDTH, NODES).t())
    expected = layer(**arguments | {"edge_index": edge_index.long()})
    with acceleration():
        torch.testing.assert_close(layer(**arguments), expected)
        assert outcomes() == {"fused"}


@each_case
@pytest.mark.parametrize("is_sorted", [False, True])
def test_the_edge_index_class(name, is_sorted):
    edge_index = pyg.EdgeIndex(random_edges(), sparse_size=(NODES, NODES))
    layer, arguments = call_of(name, edge_index.sort_by("col")[0] if is_sorted else edge_index)
    # PyG's own product with a sorted EdgeIndex refuses float64.
    expected = layer(**arguments | {"edge_index": arguments["edge_index"].as_tensor()})
    with acceleration():
        torch.testing.assert_close(layer(**arguments), expected)
        assert outcomes() == {"fused"}


@each_case
def test_adj_t(name, device):
    options = {"add_self_loops": False} if name in ("gat edges", "gatv2 edges") else {}
    layer, arguments = call_of(name, random_edges(device=device), **options)
    arguments = as_adj_t(arguments)

    def gradients():
        out = layer(**arguments)
        leaves = [arguments["x"], *layer.parameters()]
        return out, torch.autograd.grad(out.sin().sum(), leaves, retain_graph=True)

    expected = gradients()
    with acceleration():
        for _ in range(2):
            torch.testing.assert_close(gradients(), expected)
        assert outcomes() == {"fused"}


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.is_bipartite])
@pytest.mark.parametrize("sizes", [(NODES, 7), (7, NODES)], ids=str)
def test_bipartite(name, sizes, device):
    x = tuple(randn(size, WIDTH, device=device) for size in sizes)
    options = {"fill_value": 1.0} if name in ("gat edges", "gatv2 edges") else {}
    check(name, random_edges(*sizes, device=device), x, **options)


@pytest.mark.parametrize("name", ["sage", "gin", "gine", "graph weighted", "gat"])
@pytest.mark.parametrize("size", [None, (NODES, 7)], ids=str)
def test_targets_without_features(name, size):
    layer, arguments = call_of(name, random_edges(NODES, 7), (randn(NODES, WIDTH), None))
    assert_same_as_pyg(layer, size=size, **arguments)


@pytest.mark.parametrize("name", ["gcn", "gcn weighted", "sage", "gin", "graph weighted", "appnp"])
def test_batch_axes(name):
    check(name, random_edges(), randn(2, 3, NODES, WIDTH))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("gcn", {"improved": True}),
        ("gcn weighted", {"improved": True}),
        ("gcn weighted", {"add_self_loops": False}),
        ("gcn weighted", {"normalize": False}),
        ("gcn weighted", {"cached": True}),
        ("gcn", {"add_self_loops": False}),
        ("appnp", {"dropout": 0.4}),
        ("appnp weighted", {"dropout": 0.4, "add_self_loops": False}),
        ("sg", {"cached": True}),
        ("sage", {"project": True, "normalize": True, "aggr": nn.aggr.SumAggregation()}),
        ("gat", {"add_self_loops": False, "concat": False, "residual": True}),
        ("gat edges", {"fill_value": "max"}),
        ("gat edges", {"fill_value": torch.tensor([1.0, 2.0])}),
        ("gatv2", {"share_weights": True, "negative_slope": 0.5}),
        ("gatv2 edges", {"fill_value": "add"}),
        ("transformer", {"beta": True, "concat": False}),
        ("rgcn", {"num_bases": 2}),
        ("rgcn", {"num_blocks": 2}),
    ],
    ids=str,
)
def test_options(name, options):
    edge_index = random_edges()
    edge_index[1, 10] = NODES - 1  # a node without a degree would give PyG's weights a NaN gradient
    check(name, edge_index, **options)


def test_of_several_weighted_loops_the_last_counts():
    edge_index = random_edges()
    edge_index[:, 5] = 2
    check("gcn weighted", edge_index)


@pytest.mark.parametrize("name", [name for name in CASES if name.split()[0] in ATTENTION])
@pytest.mark.parametrize("dropout", [0.0, 0.4])
def test_dropout_and_returned_weights(name, dropout, device):
    layer, arguments = call_of(name, random_edges(device=device), dropout=dropout)
    assert_same_as_pyg(layer, **arguments)
    assert_same_as_pyg(layer, **arguments, return_attention_weights=True)
    assert_same_as_pyg(layer, **arguments, return_attention_weights=False)
    assert_same_as_pyg(layer.eval(), **arguments)


@pytest.mark.parametrize("name", ["gat", "transformer"])
@pytest.mark.parametrize("dropout", [0.4, 1.0])
@pytest.mark.parametrize("as_matrix", [False, True])
def test_dropout_stays_in_one_pass_and_draws_as_pyg_does(name, dropout, as_matrix, device):
    layer, arguments = call_of(name, random_edges(device=device), dropout=dropout)
    arguments = as_adj_t(arguments) if as_matrix else arguments

    def seeded():
        torch.manual_seed(0)
        out = layer(**arguments)
        gradients = torch.autograd.grad(out.sin().sum(), layer.parameters(), allow_unused=True)
        return out, gradients, torch.rand(3, device=device)

    expected = seeded()
    with acceleration():
        operators = operators_run_by(lambda: torch.testing.assert_close(seeded(), expected))
    assert "_attention_gradients" in operators
    assert "_dropout_factors" not in operators


@pytest.mark.parametrize("name", ATTENTION)
def test_weights_returned_for_adj_t(name):
    layer, arguments = call_of(name, random_edges(), dropout=0.3)
    assert_same_as_pyg(layer, **as_adj_t(arguments), return_attention_weights=True)


@pytest.mark.parametrize("name", ATTENTION)
@pytest.mark.parametrize("change", ["lazy", "hooked", "wide", "constant"])
def test_edge_projections(name, change):
    edge_dim = {"lazy": -1, "wide": 9}.get(change, EDGE_DIM)
    layer, arguments = call_of(f"{name} edges", random_edges(), edge_dim=edge_dim)
    if change == "hooked":
        layer.lin_edge.register_forward_hook(lambda module, args, out: out.tanh())
    if change == "wide":
        arguments["edge_attr"] = randn(len(arguments["edge_attr"]), edge_dim)
    if change == "constant":
        arguments["edge_attr"].requires_grad_(False)
    assert_same_as_pyg(layer, **arguments)


def test_edge_features_without_a_projection():
    x, edge_index = randn(NODES, WIDTH), random_edges()
    edge_attr = randn(edge_index.size(1), WIDTH)
    assert_same_as_pyg(gin(nn.GINEConv)().double(), x, edge_index, edge_attr)
    assert_same_as_pyg(attention(nn.GATConv)().double(), x, edge_index, edge_attr)
    transformer = attention(nn.TransformerConv)().double()
    assert_same_as_pyg(transformer, x, edge_index, edge_attr.view(-1, 2, 3))


@pytest.mark.parametrize("options", [{}, {"num_bases": 2}, {"num_blocks": 2}], ids=str)
def test_many_relations(options, device):
    layer = nn.RGCNConv(WIDTH, WIDTH, 30, **options).to(device, torch.float64)
    edge_index = random_edges(device=device)
    edge_type = torch.randint(3, 25, edge_index.shape[1:], device=device)
    assert_same_as_pyg(layer, randn(NODES, WIDTH, device=device), edge_index, edge_type)


@pytest.mark.parametrize("x", [None, torch.arange(NODES) % 5], ids=["none", "ids"])
def test_relations_without_features(x):
    layer, edge_index = nn.RGCNConv(NODES, WIDTH, RELATIONS, num_bases=2).double(), random_edges()
    assert_same_as_pyg(layer, x, edge_index, torch.randint(RELATIONS, edge_index.shape[1:]))


@each_case
def test_autocast(name, device):
    layer, arguments = call_of(name, random_edges(device=device))
    arguments = {k: t.float() if t.is_floating_point() else t for k, t in arguments.items()}
    exact = layer.float()(**arguments)
    with torch.autocast(device.type, torch.bfloat16):
        expected = layer(**arguments)
        with acceleration():
            out = layer(**arguments)
            assert outcomes() == {"fused"}
    assert out.dtype == expected.dtype
    torch.testing.assert_close(out.float(), exact, rtol=0, atol=0.03 * exact.abs().max().item())
    out.sum().backward()


def test_wider_weights_promote_the_result():
    layer, edge_index = nn.LGConv(), random_edges()
    x, weights = torch.randn(NODES, WIDTH).half(), torch.rand(edge_index.size(1)) + 0.5
    expected = layer(x, edge_index, weights)
    with acceleration():
        torch.testing.assert_close(layer(x, edge_index, weights), expected)


@each_case
def test_forward_mode(name):
    layer, arguments = call_of(name, random_edges())
    floats = {k: t.detach() for k, t in arguments.items() if t.is_floating_point()}
    tangents = {k: torch.randn_like(t) for k, t in floats.items()}

    def tangent():
        with torch.autograd.forward_ad.dual_level():
            duals = {k: torch.autograd.forward_ad.make_dual(floats[k], tangents[k]) for k in floats}
            return torch.autograd.forward_ad.unpack_dual(layer(**arguments | duals)).tangent

    expected = tangent()
    with acceleration():
        torch.testing.assert_close(tangent(), expected)
        assert outcomes() == {
            "it is traced or transformed" if name in WITHOUT_SHORTCUT else "fused"
        }


@each_case
def test_no_tensor_of_edges_by_features_is_gathered_or_scattered(name):
    layer, arguments = call_of(name, random_edges()[:, 4:])
    with acceleration():
        operators = set(operators_run_by(lambda: layer(**arguments).sum().backward()))
    assert not operators & {"aten::index_select", "aten::scatter_add_", "aten::index_add_"}
    assert operators & {"_spmm", "attention", "_message_program"}


@pytest.mark.parametrize("layer_type", [nn.SAGEConv, nn.GraphConv, nn.GATConv, nn.TransformerConv])
def test_to_hetero(layer_type):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            options = {"add_self_loops": False} if layer_type is nn.GATConv else {}
            self.first = layer_type((-1, -1), WIDTH, **options)
            self.second = layer_type((-1, -1), WIDTH, **options)

        def forward(self, x, edge_index):
            return self.second(self.first(x, edge_index).relu(), edge_index)

    x = {"a": randn(NODES, WIDTH), "b": randn(7, 4)}
    edges = {("a", "to", "b"): random_edges(NODES, 7), ("b", "to", "a"): random_edges(7, NODES)}
    with acceleration():
        model = nn.to_hetero(Model(), (list(x), list(edges))).double()
        model(x, edges)
        assert outcomes() == {"fused"}
    assert_same_as_pyg(model, x, edges)


def test_a_cached_layer_keeps_what_pyg_would():
    layer, arguments = call_of("gcn", random_edges(), cached=True)
    twin = copy.deepcopy(layer)
    expected = twin(**arguments)
    with acceleration():
        layer(**arguments)
        torch.testing.assert_close(layer(arguments["x"], random_edges()), expected)
    torch.testing.assert_close(layer._cached_edge_index, twin._cached_edge_index)


@pytest.mark.parametrize("name", ["GATConv", "GATv2Conv", "TransformerConv"])
def test_the_result_has_a_gradient_in_the_returned_weights(name):
    layer = getattr(pyg.nn, name)(WIDTH, 2, heads=2).double()
    x, edge_index = randn(NODES, WIDTH), random_edges()

    def saliency():
        out, (_, weights) = layer(x, edge_index, return_attention_weights=True)
        return torch.autograd.grad(out.sin().sum(), weights)

    expected = saliency()
    with acceleration():
        torch.testing.assert_close(saliency(), expected)
        assert outcomes() == {"fused"}
