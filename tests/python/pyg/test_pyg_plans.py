"""A graph is sorted once, its edits are noticed, and what was kept of it dies with it."""

import gc
import random
import weakref

import pytest
import torch
from pyg_support import (
    EDGES,
    NODES,
    WIDTH,
    acceleration,
    assert_same_as_pyg,
    operators_run_by,
    pyg,
    randn,
    random_edges,
)
from torch.utils.checkpoint import checkpoint

from fastsparse import SparseTensor
from fastsparse._plan.index_plan import plan_of

nn = pyg.nn
LAYERS = {
    "gcn": lambda: nn.GCNConv(WIDTH, WIDTH),
    "sage": lambda: nn.SAGEConv(WIDTH, WIDTH),
    "gat": lambda: nn.GATConv(WIDTH, WIDTH, dropout=0.5).eval(),
    "gatv2": lambda: nn.GATv2Conv(WIDTH, WIDTH),
    "sg": lambda: nn.SGConv(WIDTH, WIDTH, K=2),
}


def adj_t_of(edge_index):
    return SparseTensor(row=edge_index[1], col=edge_index[0], sparse_sizes=(NODES, NODES))


def with_gradient(layer, x, *graph):
    out = layer(x, *graph)
    return out, torch.autograd.grad(out.sin().sum(), x)


def unfused(layer, x, *graph):
    """A direct call of `forward` is never fused."""
    return with_gradient(layer.forward, x, *graph)


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("as_matrix", [False, True])
def test_one_sort_for_each_direction_serves_all_layers_and_epochs(name, as_matrix, device):
    layers = [LAYERS[name]().to(device, torch.float64) for _ in range(2)]
    x, graph = randn(NODES, WIDTH, device=device), random_edges(device=device)
    graph = adj_t_of(graph) if as_matrix else graph

    def train():
        for _ in range(3):
            with torch.inference_mode():
                layers[0](x, graph)
            layers[1](layers[0](x, graph), graph).sum().backward()

    with acceleration():
        operators = operators_run_by(train)
    assert operators.count("group_index") + operators.count("csr2csc") == 1 + (not as_matrix)


def test_an_edit_through_numpy_is_noticed():
    layers = [make().double() for make in LAYERS.values()]
    x, edge_index, rng = randn(NODES, WIDTH), random_edges(), random.Random(0)
    views = [edge_index, edge_index[:, :30], edge_index[:, 10:40], edge_index[:, ::2]]
    with acceleration():
        for _ in range(100):
            if rng.random() < 0.3:
                edge_index.numpy()[rng.randrange(2), rng.randrange(40)] = rng.randrange(NODES)
            layer, view = rng.choice(layers), rng.choice(views)
            torch.testing.assert_close(with_gradient(layer, x, view), unfused(layer, x, view))


def test_edits_that_no_version_counter_sees():
    """A GPU reports them instead."""
    x, edge_index = randn(NODES, WIDTH), random_edges()
    edge_type, adj_t = edge_index[0] % 2, adj_t_of(edge_index)
    calls = [
        (LAYERS["gcn"](), edge_index),
        (LAYERS["gcn"](), adj_t),
        (LAYERS["gat"](), adj_t),
        (nn.RGCNConv(WIDTH, WIDTH, 2), edge_index, edge_type),
    ]
    with acceleration():
        for edited in edge_index[1], edge_type, adj_t.storage.col(), edge_index[0]:
            edited.data[-1] = int(edited[-1] == 0)
            adj_t.clear_cache_()
            for layer, *graph in calls:
                layer.to(x)
                torch.testing.assert_close(
                    with_gradient(layer, x, *graph), unfused(layer, x, *graph)
                )


def test_constant_weights_may_be_edited():
    layer, x = nn.GraphConv(WIDTH, WIDTH).double(), randn(NODES, WIDTH)
    edge_index = random_edges(num_edges=40_000)
    weights = torch.rand(40_000, dtype=torch.float64)
    with acceleration():
        for epoch in range(8):
            weights.numpy()[5] += epoch == 4
            with torch.inference_mode():
                layer(x, edge_index, weights)
            expected = unfused(layer, x, edge_index, weights)
            torch.testing.assert_close(with_gradient(layer, x, edge_index, weights), expected)


def test_the_gradient_is_that_of_the_graph_in_the_forward_pass():
    layer, x, edge_index = LAYERS["sage"]().double(), randn(NODES, WIDTH), random_edges()
    expected = unfused(layer, x, edge_index)[1]
    with acceleration():
        out = layer(x, edge_index)
        edge_index.numpy()[:] = 0
        layer(x, edge_index)
        torch.testing.assert_close(torch.autograd.grad(out.sin().sum(), x), expected)


@pytest.mark.parametrize("name", LAYERS)
def test_checkpointing(name):
    layer, x, edge_index = LAYERS[name]().double(), randn(NODES, WIDTH), random_edges()
    with acceleration():
        actual = with_gradient(lambda *a: checkpoint(layer, *a, use_reentrant=False), x, edge_index)
    torch.testing.assert_close(actual, with_gradient(layer, x, edge_index))


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("as_matrix", [False, True])
def test_memory_is_freed_with_the_tensor_without_a_collection(name, as_matrix):
    layer, x = LAYERS[name]().double(), randn(NODES, WIDTH)
    graph = adj_t_of(random_edges()) if as_matrix else random_edges()
    with acceleration():
        with_gradient(layer, x, graph)
        kept = weakref.ref(graph.storage._plan if as_matrix else plan_of(graph))
        assert kept()._derived
        gc.disable()
        del graph
        gc.enable()
        assert kept() is None


def test_slices_of_one_tensor_do_not_pile_up():
    layer, x, edge_index = LAYERS["sage"]().double(), randn(NODES, WIDTH), random_edges()
    with acceleration():
        first = weakref.ref(plan_of(edge_index[:, :1]))
        assert first() is not None
        for end in range(2, 40):
            layer(x, edge_index[:, :end])
        assert first() is None


class EditsInPlace(torch.nn.Module):
    def __init__(self, layer, edits_input):
        super().__init__()
        self.layer, self.edits_input = layer.double(), edits_input

    def forward(self, x, *graph):
        x = x * 2
        out = self.layer(x, *graph).relu_()
        return x.add_(out) if self.edits_input else out


def test_inputs_and_results_may_be_edited_in_place():
    weights = torch.rand(EDGES, dtype=torch.float64, requires_grad=True)
    for layer, *per_edge in [
        (pyg.nn.GATConv(WIDTH, WIDTH, bias=False),),
        (pyg.nn.TransformerConv(WIDTH, WIDTH, root_weight=False),),
        (pyg.nn.GINEConv(torch.nn.Identity()), randn(EDGES, WIDTH)),
        (pyg.nn.LGConv(), weights),
    ]:
        model = EditsInPlace(layer, edits_input=bool(per_edge))
        assert_same_as_pyg(model, randn(NODES, WIDTH), random_edges(), *per_edge)


def test_a_softmax_may_be_edited_in_place():
    scores, index = randn(EDGES, 2), random_edges()[1]

    def gradient():
        return torch.autograd.grad(pyg.utils.softmax(scores, index).mul_(2).sin().sum(), scores)

    expected = gradient()
    with acceleration():
        torch.testing.assert_close(gradient(), expected)


def test_edge_features_from_inference_mode_serve_training():
    with torch.inference_mode():
        edge_attr = torch.randn(EDGES, WIDTH, dtype=torch.float64)
    for layer in pyg.nn.GINEConv(torch.nn.Identity()), pyg.nn.GATConv(WIDTH, 2, edge_dim=WIDTH):
        assert_same_as_pyg(layer.double(), randn(NODES, WIDTH), random_edges(), edge_attr)
