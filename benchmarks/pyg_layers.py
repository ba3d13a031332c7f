"""Times a CPU training step of PyG's layers after accelerate_pyg(), beside PyG on its own.

The ceiling is the speed-up over the first peer if the edges cost nothing.
"""

import argparse
import copy
import warnings
from collections.abc import Callable
from statistics import geometric_mean

import torch
from harness import graphs, timing
from harness.options import add_graphs
from torch import Tensor
from torch_geometric.nn import GATConv, GCNConv, SAGEConv

import fastsparse

LAYERS: dict[str, Callable[[int], torch.nn.Module]] = {
    "GCNConv": lambda width: GCNConv(width, width),
    "GCNConv-cached": lambda width: GCNConv(width, width, cached=True),
    "SAGEConv": lambda width: SAGEConv(width, width),
    "GATConv": lambda width: GATConv(width, width // 4, heads=4),
}
OURS = "fastsparse"
NO_EDGES = (
    "no edges"  # what remains is the dense part of the layer, which no sparse kernel speeds up
)


def adjacencies(graph: graphs.Graph) -> dict[str, object]:
    """Without self-loops, whose weight in GCNConv depends on the format."""
    row, col = (index[graph.row != graph.col] for index in (graph.row, graph.col))
    adj_t = fastsparse.SparseTensor(row=row, col=col, sparse_sizes=graph.sizes)
    return {
        OURS: adj_t,
        NO_EDGES: adj_t.masked_select_nnz(torch.zeros_like(row, dtype=torch.bool), "coo"),
        "csr": adj_t.to_torch_sparse_csr_tensor(),
        "edge_index": torch.stack([col, row]),
    }


def training_step(layer: torch.nn.Module, x: Tensor, edges: object) -> Callable[[], list[Tensor]]:
    """Forward and backward for a hidden layer, whose input needs a gradient too."""
    layer, x = copy.deepcopy(layer), x.clone().requires_grad_()
    incoming = graphs.features(*x.shape, seed=3)

    def step() -> list[Tensor]:
        out = layer(x, edges)
        return [out, *torch.autograd.grad(out, [x, *layer.parameters()], incoming)]

    return step


def measure(name: str, graph: graphs.Graph, width: int, peers: list[str]) -> dict[str, float]:
    layer, x, edges = (
        LAYERS[name](width),
        graphs.features(graph.sizes[0], width),
        adjacencies(graph),
    )
    steps = {form: training_step(layer, x, edges[form]) for form in [OURS, NO_EDGES, *peers]}

    def turn(form: str) -> timing.Turn:
        def take(seconds: float) -> list[float]:
            fastsparse.accelerate_pyg(form not in peers)
            return timing.time_calls(steps[form], seconds)

        return take

    fastsparse.accelerate_pyg()
    ours = steps[OURS]()
    fastsparse.accelerate_pyg(False)
    for peer in peers:
        for actual, expected in zip(ours, steps[peer](), strict=True):
            if not (actual - expected).norm() <= 1e-3 * expected.norm():
                raise SystemExit(f"{name} on {graph.name}: {OURS} and {peer} disagree")
    return timing.median_seconds({form: turn(form) for form in steps})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_graphs(parser)
    parser.add_argument("--layers", nargs="+", choices=list(LAYERS), default=list(LAYERS)[:3])
    parser.add_argument("--peers", nargs="+", choices=["csr", "edge_index"], default=["csr"])
    parser.add_argument("--width", type=int, default=64)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    warnings.filterwarnings("ignore", "Sparse")

    def show(layer: str, graph: str, milliseconds: str, ratios: list[str]) -> None:
        print(f"{layer:15}{graph:15}{milliseconds:>9}", *(f"{r:>11}" for r in ratios), flush=True)

    show("layer", "graph", "ms", [*arguments.peers, "ceiling"])
    for name in arguments.layers:
        speedups = []
        for graph in map(graphs.load, graphs.sources(arguments.graphs)):
            if graph.sizes[0] == graph.sizes[1]:
                seconds = measure(name, graph, arguments.width, arguments.peers)
                ratios = [seconds[peer] / seconds[OURS] for peer in arguments.peers]
                speedups.append([*ratios, seconds[arguments.peers[0]] / seconds[NO_EDGES]])
                show(
                    name,
                    graph.name,
                    f"{seconds[OURS] * 1e3:.2f}",
                    [f"{s:.2f}x" for s in speedups[-1]],
                )
        means = [f"{geometric_mean(column):.2f}x" for column in zip(*speedups, strict=True)]
        show(name, "geometric mean", "", means)


if __name__ == "__main__":
    main()
