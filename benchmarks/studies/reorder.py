"""What `SparseTensor.reorder` costs, and how soon it pays."""

import argparse
import functools
import time
from statistics import median

import torch

from fastsparse import SparseTensor

from ..harness import graphs
from ..harness.operation import OURS
from ..harness.options import add_graphs
from ..harness.timing import seconds_by_round, turn_of
from ..operations import products


def report(name: str, adj: SparseTensor, width: int) -> None:
    start = time.perf_counter()
    reordered, order = adj.reorder()
    cost = time.perf_counter() - start
    x = graphs.features(adj.size(0), width)
    calls = {
        "before": functools.partial(adj.spmm, x),
        "after": functools.partial(reordered.spmm, x[order]),
    }
    torch.testing.assert_close(calls["after"](), calls["before"]()[order], rtol=1e-3, atol=1e-3)
    before, after = seconds_by_round(
        {key: turn_of(call) for key, call in calls.items()}, rounds=9
    ).values()
    gain = median(before) / median(after)
    # A count of products is only given if every round with the order beat every round without.
    saved = median(before) - median(after)
    pays = (
        f"pays after {cost / saved:.0f} products" if max(after) < min(before) else "no clear gain"
    )
    print(f"{name:24} {gain:.2f}x for {cost * 1e3:.0f} ms: {pays}")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_graphs(parser, graphs.DEFAULTS["cpu"])
    parser.add_argument("--width", type=int, default=64)


def run(options: argparse.Namespace) -> None:
    SparseTensor.eye(1).reorder()  # imports SciPy, which is no cost of a graph
    for graph in map(graphs.load, graphs.sources(options.graphs)):
        if graph.sizes[0] == graph.sizes[1]:
            adj = products.matrix(OURS, graph)
            report(graph.name, adj, options.width)
            report(
                f"{graph.name}, shuffled", adj.permute(torch.randperm(adj.size(0))), options.width
            )
