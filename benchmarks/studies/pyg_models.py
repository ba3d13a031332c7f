"""Times training steps of three-layer PyG models that get a new graph at every step.

So nothing outlives a step: sorting and transposing are part of our time. Batches are made
beforehand.
"""

import argparse
import copy
import functools
import itertools
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import Linear, Module, ReLU, Sequential
from torch_geometric import nn
from torch_geometric.data import Batch, Data
from torch_geometric.loader import NeighborLoader

from ..harness import graphs, report
from ..harness.graphs import Setting
from ..harness.options import add_graphs, add_results, add_setting, setting_of
from ..harness.results import Result, record
from . import handwritten, plain_layers, steps

WIDTH, HEADS, CLASSES, BATCHES = 64, 4, 10, 4
BOND_TYPES = handwritten.BOND_CATEGORIES[0]


def mlp() -> Module:
    return Sequential(Linear(WIDTH, WIDTH), ReLU(), Linear(WIDTH, WIDTH))


LAYERS: dict[str, Callable[[], Module]] = {
    "GCN": lambda: nn.GCNConv(WIDTH, WIDTH),
    "SAGE": lambda: nn.SAGEConv(WIDTH, WIDTH),
    "GIN": lambda: nn.GINConv(mlp()),
    "GINE": lambda: nn.GINEConv(mlp()),
    "GAT": lambda: nn.GATConv(WIDTH, WIDTH // HEADS, HEADS),
    "GATv2": lambda: nn.GATv2Conv(WIDTH, WIDTH // HEADS, HEADS),
    "Transformer": lambda: nn.TransformerConv(WIDTH, WIDTH // HEADS, HEADS),
    "TAG": lambda: nn.TAGConv(WIDTH, WIDTH, K=2),
    "ResGated": lambda: nn.ResGatedGraphConv(WIDTH, WIDTH),
    "MoleculeGCN": lambda: handwritten.MoleculeGCN(WIDTH),
    "Gated": lambda: plain_layers.Gated(WIDTH),
}


class Model(Module):
    """Classifies whole graphs, or the seeds of a sample."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.layers = torch.nn.ModuleList(LAYERS[name]() for _ in range(3))
        self.bonds = torch.nn.Embedding(BOND_TYPES, WIDTH) if name == "GINE" else None
        self.embeds_in_layers = name == "MoleculeGCN"
        self.head = Linear(WIDTH, CLASSES)

    def forward(self, data: Data) -> Tensor:
        x, edge_index = data.x, data.edge_index.clone()  # a tensor that we have not seen
        per_edge = [data.bonds] if self.embeds_in_layers else []
        if self.bonds is not None:
            per_edge = [self.bonds(data.bonds[:, 0])]
        for layer in self.layers:
            x = layer(x, edge_index, *per_edge).relu()
        if data.batch is None:
            return self.head(x[: data.batch_size])
        return self.head(nn.global_mean_pool(x, data.batch.clone()))


def bonds_of(edge_index: Tensor) -> Tensor:
    return edge_index.sum(0).unsqueeze(1) % torch.tensor(handwritten.BOND_CATEGORIES)


def molecules(batch_size: int) -> list[Data]:
    """Trees of 10 to 40 atoms with two rings each: the sizes and degrees of drug-like molecules."""
    random = np.random.default_rng(0)

    def molecule() -> Data:
        atoms = np.arange(1, size := int(random.integers(10, 41)))
        parents = np.maximum(atoms - random.integers(1, 4, size - 1), 0)
        rings = random.integers(size - 5, size=2)
        bonds = torch.from_numpy(np.block([[atoms, rings], [parents, rings + 5]]))
        edge_index = torch.stack([bonds, bonds.flip(0)], 2).flatten(1)
        return Data(torch.randn(size, WIDTH), edge_index, bonds=bonds_of(edge_index))

    return [Batch.from_data_list([molecule() for _ in range(batch_size)]) for _ in range(BATCHES)]


def neighbourhoods(graph: graphs.Graph, batch_size: int) -> list[Data]:
    edge_index = torch.stack([graph.col, graph.row])
    x = graphs.features(max(graph.sizes), WIDTH)
    data = Data(x, edge_index, bonds=bonds_of(edge_index))
    loader = NeighborLoader(data, [15, 10, 5], batch_size=batch_size, shuffle=True)
    return list(itertools.islice(loader, BATCHES))


def training_step(model: Module, batches: list[Data]) -> steps.Step:
    """One pass over the batches."""
    model = copy.deepcopy(model)
    upcoming = itertools.cycle(batches)

    def loss_of() -> tuple[Tensor, Tensor]:
        out = model(next(upcoming))
        labels = torch.arange(len(out), device=out.device) % CLASSES
        return torch.nn.functional.cross_entropy(out, labels), out

    on_next_batch = steps.with_adam(model, loss_of)
    return lambda: [on_next_batch() for _ in batches][-1]


def measure(name: str, subject: str, batches: list[Data], setting: Setting) -> Result:
    model, batches = Model(name).to(setting.device), [data.to(setting.device) for data in batches]
    if batches[0].num_nodes < 5000:  # short steps are noisy, and cheap to repeat
        setting = replace(setting, rounds=5 * setting.rounds)
    result = Result(name, subject, WIDTH, batches[0].num_edges)
    return steps.compare(result, lambda _: training_step(model, batches), [], setting)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_setting(parser, rounds=3)
    add_results(parser)
    add_graphs(parser, ["arxiv_size"])
    parser.add_argument("--models", nargs="+", choices=list(LAYERS), default=list(LAYERS))
    parser.add_argument("--molecules", nargs="*", type=int, default=[32, 128, 512], help="a batch")
    parser.add_argument("--seeds", type=int, default=512, help="nodes to sample around")


def run(options: argparse.Namespace) -> None:
    torch.manual_seed(0)
    setting = setting_of(options)
    subjects = {f"{size} molecules": molecules(size) for size in options.molecules}
    for source in graphs.sources(options.graphs):
        graph = graphs.load(source, Setting(scale=setting.scale))  # the sampler needs a CPU
        subjects[f"Samples of {graph.name}"] = neighbourhoods(graph, options.seeds)

    cases = {
        f"{name}, {subject}": functools.partial(measure, name, subject, batches, setting)
        for subject, batches in subjects.items()
        for name in options.models
    }
    results = record("pyg-models", cases, options)
    groups = report.grouped(results, lambda case: case.subject)
    report.conclude(results, (report.table(*each, lambda c: c.name) for each in groups.items()))
