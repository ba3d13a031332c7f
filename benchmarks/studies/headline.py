"""A short set that says most: sparse products beside their peers, then whole models beside eager
and compiled PyTorch, with their peak memory. Each runs at a narrow and a wide setting.

It needs no downloaded graph. What cannot run without PyG or a compiler is left out, and named.
"""

import copy
import functools
import importlib
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import LayerNorm, Linear, Module, ModuleList, Sequential, SiLU

from ..harness import graphs, report
from ..harness.graphs import Setting
from ..harness.operation import reason_of
from ..harness.options import add_graphs, add_peer_python, add_results, add_setting, setting_of
from ..harness.peer import Peer
from ..harness.results import Result, record, setup_of
from ..operations.registry import OPERATIONS
from . import operators, plain_layers, steps
from .steps import COMPILED

PRODUCTS = "forward", "forward_backward"
GRAPHS = {"cpu": ["small", "arxiv_size"], "cuda": ["like_cora", "like_reddit"]}
# Of the models' graph. On a GPU its messages are large enough to fuse, and PyTorch's fit in 40 GB.
NODES = {"cpu": 8_000, "cuda": 60_000}
EDGES_PER_NODE, MOLECULES, LAYERS, HEADS, CLASSES = 20, 128, 3, 4, 16


class Program(NamedTuple):
    layer: Callable[[int], Module]  # from the width
    needs_pyg: bool = True
    # A new batch of molecules at every step, in place of one large graph.
    on_batches: bool = False


def _pyg() -> Any:
    return importlib.import_module("torch_geometric.nn")


PROGRAMS = {
    "Gated": Program(plain_layers.Gated, needs_pyg=False),
    "GCN": Program(lambda w: _pyg().GCNConv(w, w)),
    "GAT": Program(lambda w: _pyg().GATConv(w, w // HEADS, HEADS)),
    "GraphSAGE": Program(lambda w: _pyg().SAGEConv(w, w)),
    "GIN": Program(
        lambda w: _pyg().GINConv(Sequential(Linear(w, w), SiLU(), Linear(w, w))), on_batches=True
    ),
    "EGNN": Program(plain_layers.EGNNLayer, needs_pyg=False),
}


class Classifier(Module):
    """Of nodes."""

    def __init__(self, program: Program, width: int) -> None:
        super().__init__()
        self.layers = ModuleList(program.layer(width) for _ in range(LAYERS))
        self.norms = ModuleList(LayerNorm(width) for _ in range(LAYERS))
        self.head = Linear(width, CLASSES)

    def forward(self, x: Tensor, pos: Tensor, edge_index: Tensor) -> Tensor:
        for layer, norm in zip(self.layers, self.norms, strict=True):
            if isinstance(layer, plain_layers.EGNNLayer):
                x, pos = layer(x, pos, edge_index)
            else:
                x = layer(x, edge_index)
            # Smooth, as a ReLU's kinks would send most checks on to float64.
            x = torch.nn.functional.silu(norm(x))
        return self.head(x)


def _graph_of(program: Program, setting: Setting) -> graphs.Graph:
    if program.on_batches:
        return graphs.molecules(f"{MOLECULES} molecules", MOLECULES)
    nodes = max(int(NODES[setting.device.type] * setting.scale), 2)
    return graphs.power_law(f"{nodes:,} nodes", nodes, nodes * EDGES_PER_NODE // 2)


def measure(name: str, width: int, others: list[str], setting: Setting) -> Result:
    program, device = PROGRAMS[name], setting.device
    graph = _graph_of(program, setting)
    edges = torch.stack([graph.col, graph.row])[:, graph.shuffle].to(device)
    x, pos = (graphs.features(graph.sizes[0], k, seed=k, device=device) for k in (width, 3))
    labels = torch.arange(len(x), device=device) % CLASSES
    torch.compiler.reset()
    torch.manual_seed(0)
    original = Classifier(program, width).to(device)

    def step_for(contender: str, dtype: torch.dtype = torch.float32) -> steps.Step:
        model, inputs = copy.deepcopy(original).to(dtype), (x.to(dtype), pos.to(dtype))
        call = steps.as_run_by(contender, model)

        def loss_of() -> tuple[Tensor, Tensor]:
            out = call(*inputs, edges.clone() if program.on_batches else edges)
            # The gradients of a mean would be too small beside `out` to be checked.
            return torch.nn.functional.cross_entropy(out, labels, reduction="sum"), out

        return steps.with_adam(model, loss_of)

    is_right = steps.or_in_float64(lambda contender: step_for(contender, torch.float64))
    result = Result(name, graph.name, width, graph.nnz)
    return steps.compare(result, step_for, others, setting, is_right)


def add_arguments(parser: ArgumentParser) -> None:
    add_setting(parser, rounds=3)
    add_results(parser)
    add_graphs(parser, default=None)
    add_peer_python(parser)
    add = parser.add_argument
    add("--widths", nargs="+", type=int, default=[64, 256])
    add("--models", nargs="*", choices=list(PROGRAMS), default=list(PROGRAMS))
    add("--no-products", action="store_true", help="only the models; --graphs is for the products")
    add("--no-compile", action="store_true", help="leave out torch.compile")


def run(options: Namespace) -> None:
    setting, left_out = setting_of(options), []
    names = [name for name in options.models if steps.has_pyg() or not PROGRAMS[name].needs_pyg]
    if without := [name for name in options.models if name not in names]:
        left_out.append(f"{', '.join(without)}, as PyG is not installed")

    @functools.cache
    def others() -> list[str]:
        """One small trial spares every model a slow failure."""
        if options.no_compile:
            return []
        try:
            torch.compile(lambda x: x.sin() + 1)(torch.ones(8, device=setting.device))
        except Exception as error:
            left_out.append(f"{COMPILED}, which fails here: {reason_of(error)}")
            return []
        return [COMPILED]

    def of_model(name: str, width: int) -> Result:
        return measure(name, width, others(), setting)

    sources = graphs.sources(options.graphs or GRAPHS[setting.device.type])
    products = [
        (OPERATIONS[name], source, width)
        for source in ([] if options.no_products else sources)
        for name in PRODUCTS
        for width in options.widths
    ]
    models = {
        f"{name}, width {width}": functools.partial(of_model, name, width)
        for name in names
        for width in options.widths
    }
    with Peer(options.peer_python) as peer:
        cases = operators.cases_of(products, setting, peer, []) | models
        results = record("headline", cases, options, peers=peer.versions)

    setup = setup_of(options)
    kinds = report.grouped(results, lambda case: "product" if case.name in PRODUCTS else "model")
    notes = [
        f"{setup['machine']}, torch {setup['torch']}",
        "A ratio is a peer's time or memory over ours, so below 1 is a loss.",
        *(f"left out: {each}" for each in left_out),
        f"results: {options.output / 'headline.jsonl'}",
    ]
    tables = (report.table(*each, report.name_and_subject) for each in kinds.items())
    report.conclude(results, [*tables, "\n".join(notes)])
