"""What `SparseTensor.reorder` costs, and how soon it pays."""

import argparse
import functools
import time

import torch
from harness import graphs, products
from harness.operation import OURS
from harness.options import add_graphs
from harness.timing import median_seconds, turn_of

from fastsparse import SparseTensor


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
    before, after = median_seconds({key: turn_of(call) for key, call in calls.items()}).values()
    pays = (
        f"pays after {cost / (before - after):.0f} products"
        if before > 1.05 * after
        else "does not pay"
    )
    print(f"{name:24} {before / after:.2f}x for {cost * 1e3:.0f} ms: {pays}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_graphs(parser)
    parser.add_argument("--width", type=int, default=64)
    arguments = parser.parse_args()
    SparseTensor.eye(1).reorder()  # imports SciPy, which is no cost of a graph
    for graph in map(graphs.load, graphs.sources(arguments.graphs)):
        if graph.sizes[0] == graph.sizes[1]:
            adj = products.matrix(OURS, graph)
            report(graph.name, adj, arguments.width)
            report(
                f"{graph.name}, shuffled", adj.permute(torch.randperm(adj.size(0))), arguments.width
            )


if __name__ == "__main__":
    main()
