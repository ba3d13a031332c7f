"""What the prepared form of a matrix costs in time and memory, and what a product gains by it."""

from argparse import ArgumentParser, Namespace
from functools import partial

import torch

from ..harness import graphs
from ..harness.options import add_graphs
from ..harness.timing import median_seconds, turn_of
from ..operations import products


def add_arguments(parser: ArgumentParser) -> None:
    add_graphs(parser, graphs.DEFAULTS["cpu"])
    parser.add_argument("--widths", nargs="+", type=int, default=[16, 64, 256])


def run(options: Namespace) -> None:
    print(f"{'graph':16}{'bytes per entry':>16}{'K':>5}{'cost in products':>18}{'gain':>7}")
    for graph in map(graphs.load, graphs.sources(options.graphs)):
        plain, prepared = (products.by_us(graph, each) for each in (False, True))
        prepare = partial(torch.ops.fastsparse._prepare, graph.rowptr, graph.col, graph.sizes[1])
        size = prepare().numel() / graph.nnz
        for width in options.widths:
            x = products.operands(graph, width)[0]
            if not torch.equal(plain(x), prepared(x)):
                raise SystemExit(f"preparing {graph.name} changes its product at K={width}")
            calls = {"plain": partial(plain, x), "prepared": partial(prepared, x), "cost": prepare}
            before, after, cost = median_seconds({n: turn_of(c) for n, c in calls.items()}).values()
            print(
                f"{graph.name:16}{size:16.1f}{width:5}{cost / before:18.1f}{before / after:6.2f}x"
            )
