"""PyG from PyPI, on the alias packages."""

import copy
import os

import pytest
import torch
from pyg_support import acceleration, operators_run_by, pyg
from support import script, trace

import fastsparse

pytestmark = pytest.mark.filterwarnings("ignore:.*(beta state|pyg-lib|torch.jit|invariant)")

NODES, WIDTH = 40, 8
LAYERS = {
    "gcn": lambda: pyg.nn.GCNConv(WIDTH, WIDTH),
    "sage": lambda: pyg.nn.SAGEConv(WIDTH, WIDTH),
    "gat": lambda: pyg.nn.GATConv(WIDTH, WIDTH // 2, heads=2),
    "gin": lambda: pyg.nn.GINConv(torch.nn.Linear(WIDTH, WIDTH)),
    "appnp": lambda: pyg.nn.APPNP(K=2, alpha=0.1),
}


@pytest.fixture
def graph():
    """Directed, with each node's and edge's number as an attribute."""
    edge_index = pyg.utils.coalesce(torch.randint(NODES, (2, 200)))
    return pyg.data.Data(
        x=torch.randn(NODES, WIDTH),
        y=torch.randint(WIDTH, (NODES,)),
        edge_index=edge_index,
        node=torch.arange(NODES),
        edge=torch.arange(edge_index.size(1)),
    )


@pytest.fixture
def accelerated():
    with acceleration():
        yield


def adjacency(graph):
    return pyg.transforms.ToSparseTensor()(graph).adj_t


class Model(torch.nn.Module):
    def __init__(self, name):
        super().__init__()
        self.linear = torch.nn.Linear(WIDTH, WIDTH)
        self.layer = LAYERS[name]()

    def forward(self, x, edges):
        return self.layer(self.linear(x), edges)


def train(model, graph, edges):
    optimizer, losses = torch.optim.SGD(model.parameters(), lr=0.1), []
    for _ in range(3):
        optimizer.zero_grad()
        losses.append(torch.nn.functional.cross_entropy(model(graph.x, edges), graph.y))
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < losses[0]
    return losses, list(model.parameters())


@pytest.mark.parametrize("mode", ["plain", "accelerated", "compiled"])
@pytest.mark.parametrize("name", LAYERS)
def test_training_on_adj_t_matches_edge_index(name, mode, graph, request, device):
    if mode == "compiled" and "FASTSPARSE_OPERATOR_LIBRARY" in os.environ:
        pytest.skip("compiling under AddressSanitizer takes minutes, and runs the same kernels")
    model, graph = Model(name).to(device), graph.to(device)
    expected = train(copy.deepcopy(model), graph, graph.edge_index)
    if mode != "plain":
        request.getfixturevalue("accelerated")
    if mode == "compiled":
        torch.compiler.reset()
        backend = "inductor" if name == "gcn" else "aot_eager"  # Inductor takes long to compile
        model = torch.compile(model, backend=backend, fullgraph=True)
    torch.testing.assert_close(train(model, graph, adjacency(graph)), expected)


@pytest.mark.slow
def test_compiling_needs_no_opt_in_if_the_graph_may_break(graph):
    torch.compiler.reset()
    model = Model("gcn")
    expected = train(copy.deepcopy(model), graph, graph.edge_index)
    compiled = torch.compile(model, backend="aot_eager")
    torch.testing.assert_close(train(compiled, graph, adjacency(graph)), expected)


@pytest.mark.parametrize("mode", ["plain", "accelerated"])
@pytest.mark.parametrize("name", ["gcn", "sage"])
def test_scripted_layers(name, mode, graph, request, device):
    layer, graph = LAYERS[name]().to(device), graph.to(device)
    expected = layer(graph.x, graph.edge_index)
    if mode == "accelerated":
        request.getfixturevalue("accelerated")
    scripted = script(layer)
    for edges in (graph.edge_index, adjacency(graph)):
        torch.testing.assert_close(scripted(graph.x, edges), expected)


def test_an_exported_layer(graph, accelerated):
    model, adj_t = Model("sage"), adjacency(graph)
    program = torch.export.export(model, (graph.x, adj_t))
    torch.testing.assert_close(program.module()(graph.x, adj_t), model(graph.x, graph.edge_index))


def test_the_opt_in_reaches_existing_layers_and_can_be_undone(graph, accelerated):
    fastsparse.accelerate_pyg(False)
    sage, gat, adj_t = LAYERS["sage"](), LAYERS["gat"](), adjacency(graph)
    ours = {"_spmm", "scatter_sum", "attention"}

    def run():
        pyg.utils.scatter(torch.ones(NODES, 2000), graph.y)
        return sage(graph.x, adj_t), gat(graph.x, graph.edge_index)

    for enabled in (True, True, False):
        fastsparse.accelerate_pyg(enabled)
        assert set(operators_run_by(run)) & ours == (ours if enabled else set())


@pytest.mark.parametrize("reduce", ["sum", "mean", "max", "mul"])
def test_accelerated_helpers_keep_results_and_gradients(reduce, request):
    src = torch.randint(3, (2500, 30)).double().requires_grad_()
    index, ptr = torch.randint(5, (30,)), torch.tensor([0, 4, 4, 30])

    def run():
        outputs = [
            pyg.utils.scatter(src, index, -1, 7, reduce),
            pyg.utils.softmax(src, index, dim=1),
            pyg.utils.softmax(src, ptr=ptr, dim=-1),
        ]
        gradients = [torch.autograd.grad(out.square().sum(), src) for out in outputs]
        return outputs, gradients, pyg.utils.scatter(src.long(), index, 1, None, reduce)

    expected = run()
    request.getfixturevalue("accelerated")
    torch.testing.assert_close(run(), expected)


def test_symbolic_tracing_still_sees_pygs_operations(graph, accelerated):
    class Pooled(torch.nn.Module):
        def forward(self, x, batch):
            return pyg.utils.scatter(x, batch, 0, 2)

    batch = torch.arange(NODES) % 2
    traced = torch.fx.symbolic_trace(Pooled())
    torch.testing.assert_close(traced(graph.x, batch), graph.x.view(-1, 2, WIDTH).sum(0))


def test_a_traced_softmax_takes_other_sizes(accelerated):
    def normalized(x, index):
        return pyg.utils.softmax(x, index, num_nodes=x.size(0))

    traced = trace(normalized, torch.randn(2), torch.arange(2))
    assert traced(torch.randn(3), torch.arange(3)).tolist() == [1, 1, 1]


def test_batching(graph, device):
    data = pyg.transforms.ToSparseTensor()(graph.to(device))
    batch = pyg.data.Batch.from_data_list([data, data])
    dense = data.adj_t.to_dense()
    assert torch.equal(batch.adj_t.to_dense(), torch.block_diag(dense, dense))
    assert batch[1].adj_t == data.adj_t


def assert_same_as_on_the_cpu(function, graph, device):
    """There PyG uses torch's own operators for most reductions. On CUDA it calls the aliases."""
    weight, results = torch.rand(graph.num_edges).double() + 0.5, []
    for place in "cpu", device:
        inputs = [each.to(place, torch.float64).requires_grad_() for each in (graph.x, weight)]
        out = function(graph.edge_index.to(place), *inputs)
        results.append([out, *torch.autograd.grad(out.square().sum(), inputs)])
    torch.testing.assert_close(*results, check_device=False)


@pytest.mark.parametrize("reduce", ["sum", "mean", "min", "max"])
def test_edge_index_products(reduce, graph, device):
    def scattered(edge_index, x, weight):
        return pyg.utils.scatter(
            weight[:, None] * x[edge_index[1]], edge_index[0], 0, NODES, reduce
        )

    def product(edge_index, x, weight):
        edges = pyg.EdgeIndex(edge_index, sparse_size=(NODES, NODES), sort_order="row")
        out = edges.matmul(x, weight, reduce=reduce)
        torch.testing.assert_close(out, scattered(edge_index, x, weight))
        return out

    for function in scattered, product:
        assert_same_as_on_the_cpu(function, graph, device)


def cluster_loader(graph):
    pytest.importorskip("pymetis")
    return pyg.loader.ClusterLoader(pyg.loader.ClusterData(graph, 4, log=False), batch_size=2)


def hgt_loader(graph):
    typed = graph.to_heterogeneous(node_type_names=["v"], edge_type_names=[("v", "to", "v")])
    loader = pyg.loader.HGTLoader(typed, [6, 6], input_nodes="v", batch_size=10)
    return (batch.to_homogeneous() for batch in loader)


LOADERS = {
    "neighbor": lambda graph: pyg.loader.NeighborLoader(graph, [3, 2], batch_size=10),
    "neighbor in a worker": lambda graph: pyg.loader.NeighborLoader(
        graph, [3], batch_size=10, num_workers=1
    ),
    "link": lambda graph: pyg.loader.LinkNeighborLoader(graph, [3], batch_size=50),
    "hgt": hgt_loader,
    "shadow": lambda graph: pyg.loader.ShaDowKHopSampler(graph, 2, 3, batch_size=10),
    "saint": lambda graph: pyg.loader.GraphSAINTRandomWalkSampler(
        graph, batch_size=5, walk_length=2, num_steps=4
    ),
    "cluster": cluster_loader,
}


@pytest.mark.parametrize("name", LOADERS)
def test_an_epoch_of_each_loader_yields_edges_of_the_graph(name, graph):
    batches = list(LOADERS[name](graph))
    assert len(batches) > 1
    for batch in batches:
        assert batch.num_edges > 0
        assert torch.equal(batch.node[batch.edge_index], graph.edge_index[:, batch.edge])
        assert torch.equal(batch.x, graph.x[batch.node])
