"""Times a CPU training step of PyG's layers on shuffled edge lists, with and without fusion.

The peers are PyG on its own, and torch.compile of that. The ceiling is the speed-up over the first
if the edges cost nothing.
"""

import argparse
import copy
from collections.abc import Callable
from statistics import geometric_mean
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import Linear, Module
from torch_geometric import nn

from ..harness import graphs
from ..harness.memory import with_peak_bytes
from ..harness.operation import OURS
from ..harness.options import add_graphs
from . import pyg

WIDTH, HEADS, EDGE_DIM, RELATIONS = 64, 4, 16, 4
NO_EDGES = f"{OURS} without edges"


class Layer(NamedTuple):
    make: Callable[[], Module]
    per_edge: Callable[[int], dict[str, Tensor]] = lambda _: {}


def attention(layer_type: type[Module], **options: Any) -> Callable[[], Module]:
    return lambda: layer_type(WIDTH, WIDTH // HEADS, heads=HEADS, **options)


def edge_types(count: int) -> dict[str, Tensor]:
    return {"edge_type": torch.arange(count) % RELATIONS}


def raw_features(count: int) -> dict[str, Tensor]:
    return {"edge_attr": graphs.features(count, EDGE_DIM, seed=4)}


def learned_features(count: int) -> dict[str, Tensor]:
    return {"edge_attr": graphs.features(count, WIDTH, seed=4).requires_grad_()}


GROUPS = {
    "sum and mean": {
        "GCNConv": Layer(lambda: nn.GCNConv(WIDTH, WIDTH)),
        "GCNConv-cached": Layer(lambda: nn.GCNConv(WIDTH, WIDTH, cached=True)),
        "SAGEConv": Layer(lambda: nn.SAGEConv(WIDTH, WIDTH)),
        "GINConv": Layer(lambda: nn.GINConv(Linear(WIDTH, WIDTH))),
        "GraphConv": Layer(lambda: nn.GraphConv(WIDTH, WIDTH)),
        "LGConv": Layer(nn.LGConv),
        "APPNP": Layer(lambda: nn.APPNP(K=2, alpha=0.1)),
        "SGConv": Layer(lambda: nn.SGConv(WIDTH, WIDTH)),
        "GCN2Conv": Layer(lambda: nn.GCN2Conv(WIDTH, alpha=0.1)),
        "RGCNConv": Layer(lambda: nn.RGCNConv(WIDTH, WIDTH, RELATIONS), edge_types),
    },
    "attention": {
        "GATConv": Layer(attention(nn.GATConv)),
        "GATv2Conv": Layer(attention(nn.GATv2Conv)),
        "TransformerConv": Layer(attention(nn.TransformerConv)),
    },
    "edge features": {
        "GINEConv": Layer(lambda: nn.GINEConv(Linear(WIDTH, WIDTH)), learned_features),
        "GATConv-edges": Layer(attention(nn.GATConv, edge_dim=EDGE_DIM), raw_features),
        "GATv2Conv-edges": Layer(attention(nn.GATv2Conv, edge_dim=EDGE_DIM), raw_features),
        "TransformerConv-edges": Layer(
            attention(nn.TransformerConv, edge_dim=EDGE_DIM), raw_features
        ),
    },
}
LAYERS = {name: layer for group in GROUPS.values() for name, layer in group.items()}


def arguments_of(name: str, num_nodes: int, edge_index: Tensor) -> dict[str, Tensor]:
    """For a hidden layer, whose input needs a gradient too."""
    x = graphs.features(num_nodes, WIDTH).requires_grad_()
    arguments = {"x": x, "edge_index": edge_index} | LAYERS[name].per_edge(edge_index.size(1))
    return arguments | ({"x_0": x.detach()} if name == "GCN2Conv" else {})


def training_step(layer: Module, arguments: dict[str, Tensor], compiled: bool) -> pyg.Step:
    layer = copy.deepcopy(layer)
    leaves = [each for each in (*arguments.values(), *layer.parameters()) if each.requires_grad]
    incoming = graphs.features(*arguments["x"].shape, seed=3)
    call = torch.compile(layer) if compiled else layer

    def step() -> list[Tensor]:
        out = call(**arguments)
        return [out.detach(), *torch.autograd.grad(out, leaves, incoming, materialize_grads=True)]

    return step


def measure(name: str, graph: graphs.Graph, peers: list[str]) -> tuple[float, list[float]]:
    """Our seconds; then each peer's time, the ceiling and the first peer's memory, over ours."""
    layer, num_nodes = LAYERS[name].make(), max(graph.sizes)
    edge_index = torch.stack([graph.col, graph.row])[:, graph.shuffle]
    arguments = arguments_of(name, num_nodes, edge_index)
    for key, tensor in arguments.items():  # one compilation serves every graph
        torch._dynamo.maybe_mark_dynamic(tensor, int(key == "edge_index"))
    steps = {each: training_step(layer, arguments, each == "compiled") for each in [OURS, *peers]}
    steps[NO_EDGES] = training_step(layer, arguments_of(name, num_nodes, edge_index[:, :0]), False)

    pyg.switch_to(OURS)
    ours, our_peak = with_peak_bytes(steps[OURS])  # which also sorts and transposes the graph
    pyg.switch_to(peers[0])
    theirs, their_peak = with_peak_bytes(steps[peers[0]])
    for results in (theirs, *(steps[peer]() for peer in peers[1:])):
        pyg.require_agreement(f"{name} on {graph.name}", ours, results)
    seconds = pyg.median_seconds(steps, 0.1)
    ratios = [seconds[peer] / seconds[OURS] for peer in peers]
    return seconds[OURS], [*ratios, seconds[peers[0]] / seconds[NO_EDGES], their_peak / our_peak]


def show(layer: str, graph: str, first: str, rest: list[str]) -> None:
    print(f"{layer:22}{graph:15}{first:>8}", *(f"{each:>9}" for each in rest), flush=True)


def show_means(title: str, rows: list[list[float]]) -> None:
    means = map(geometric_mean, zip(*rows, strict=True))
    show(title, "geometric mean", "", [f"{mean:.2f}x" for mean in means])


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_graphs(parser, ["small", "dense"])
    parser.add_argument("--layers", nargs="+", choices=list(LAYERS), default=list(LAYERS))
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile")


def run(options: argparse.Namespace) -> None:
    peers = ["PyG"] if options.no_compile else ["PyG", "compiled"]
    loaded = list(map(graphs.load, graphs.sources(options.graphs)))

    show("layer", "graph", "ms", [*peers, "ceiling", "memory"])
    for title, group in GROUPS.items():
        rows = []
        for name in filter(options.layers.__contains__, group):
            torch.compiler.reset()
            for graph in loaded:
                seconds, ratios = measure(name, graph, peers)
                rows.append(ratios)
                show(name, graph.name, f"{seconds * 1e3:.2f}", [f"{r:.2f}x" for r in ratios])
            show_means(name, rows[-len(loaded) :])
        if rows:
            show_means(title, rows)
