"""PyG's layers that have no shortcut are fused by what their code does."""

import copy

import pytest
import torch
from pyg_support import NODES, acceleration, assert_same_as_pyg, outcomes, pyg, randn, random_edges
from ranks import LOOPBACK

from fastsparse import SparseTensor

nn, WIDTH = pyg.nn, 16
FUSED = {
    "agnn": nn.AGNNConv,
    "arma": lambda: nn.ARMAConv(WIDTH, WIDTH, num_stacks=2),
    "cheb": lambda: nn.ChebConv(WIDTH, WIDTH, 3),
    "eg": lambda: nn.EGConv(WIDTH, WIDTH, ["symnorm", "max", "std"]),
    "film": lambda: nn.FiLMConv(WIDTH, WIDTH),
    "gen": lambda: nn.GENConv(WIDTH, WIDTH, learn_t=True),
    "gen with a power": lambda: nn.GENConv(WIDTH, WIDTH, "powermean", learn_p=True),
    "le": lambda: nn.LEConv(WIDTH, WIDTH),
    "gated": lambda: nn.ResGatedGraphConv(WIDTH, WIDTH),
    "supergat": lambda: nn.SuperGATConv(WIDTH, WIDTH, 2, dropout=0.3).eval(),
    "tag": lambda: nn.TAGConv(WIDTH, WIDTH),
    "cg": lambda: nn.CGConv(WIDTH),
    "edge": lambda: nn.EdgeConv(torch.nn.Linear(2 * WIDTH, WIDTH)),
    "feast": lambda: nn.FeaStConv(WIDTH, WIDTH, 2),
    "pna": lambda: nn.PNAConv(
        WIDTH,
        WIDTH,
        ["mean", "min", "max", "std"],
        ["identity"],
        torch.arange(4),
        towers=2,
        pre_layers=2,
    ),
}


@pytest.mark.parametrize("name", FUSED)
def test_no_message_is_stored(name, device):
    layer = FUSED[name]().to(device, torch.float64)
    assert_same_as_pyg(layer, randn(NODES, WIDTH, device=device), random_edges(device=device))


@pytest.mark.parametrize("form", ["adj_t", "sorted EdgeIndex"])
@pytest.mark.parametrize("name", ["agnn", "gen", "gated"])
def test_other_forms_of_a_graph(name, form):
    edges = pyg.EdgeIndex(random_edges(), sparse_size=(NODES, NODES)).sort_by("col")[0]
    if form == "adj_t":
        edges = SparseTensor.from_edge_index(edges.as_tensor(), sparse_sizes=(NODES, NODES))
    assert_same_as_pyg(FUSED[name]().double(), randn(NODES, WIDTH), edges)


def test_an_index_select_that_pyg_has_wrapped():
    layer, edges = nn.RGATConv(WIDTH, WIDTH, 3).double(), random_edges()
    assert_same_as_pyg(layer, randn(NODES, WIDTH), edges, edges[0] % 3)


def test_a_hook_gets_the_messages():
    layer, seen = FUSED["gated"]().double(), []
    layer.register_message_forward_hook(lambda _, inputs, out: seen.append((inputs[0], out)))
    args = randn(NODES, WIDTH), random_edges()
    expected = layer(*args)
    with acceleration():
        torch.testing.assert_close(layer(*args), expected)
    assert type(seen[1][1]) is torch.Tensor
    torch.testing.assert_close(seen[1][1], seen[0][1])
    torch.testing.assert_close(seen[1][0]["k_i"], seen[0][0]["k_i"])


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["fastsparse", "inductor"])
def test_a_compiled_layer(backend):
    torch.compiler.reset()
    layer, x, edges = (
        FUSED["agnn"](add_self_loops=False).double(),
        randn(NODES, WIDTH),
        random_edges(),
    )

    def step(function):
        out = function(x, edges)
        return out, torch.autograd.grad(out.sin().sum(), [x, *layer.parameters()])

    expected = step(layer)
    with acceleration(), torch.profiler.profile() as profile:
        torch.testing.assert_close(step(torch.compile(layer, backend=backend)), expected)
    assert "fastsparse::_message_program" in {event.name for event in profile.events()}


def test_distributed_data_parallel(tmp_path, monkeypatch):
    for name, value in LOOPBACK.items():
        monkeypatch.setenv(name, value)
    layer, args = FUSED["gated"]().double(), (randn(NODES, WIDTH), random_edges())
    twin = copy.deepcopy(layer)
    twin(*args).sin().sum().backward()
    store = torch.distributed.FileStore(str(tmp_path / "store"), 1)
    torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    try:
        with acceleration():
            parallel = torch.nn.parallel.DistributedDataParallel(layer)
            for _ in range(2):
                parallel.zero_grad()
                parallel(*args).sin().sum().backward()
            assert outcomes() == {"fused"}
    finally:
        torch.distributed.destroy_process_group()
    torch.testing.assert_close(*([p.grad for p in each.parameters()] for each in (layer, twin)))
