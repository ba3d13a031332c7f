"""What `SparseTensor.reorder` costs, and how soon it pays."""

import argparse
import functools
import time
from statistics import median

import torch

from fastsparse import SparseTensor

from ..harness import graphs, report
from ..harness.operation import OURS
from ..harness.options import add_graphs, add_results
from ..harness.results import Result, record
from ..harness.timing import seconds_by_round, turn_of
from ..operations import products


def measure(source: str, shuffles: bool, width: int) -> Result | None:
    graph = graphs.load(source)
    if graph.sizes[0] != graph.sizes[1]:
        return None
    adj = products.matrix(OURS, graph)
    if shuffles:
        adj = adj.permute(torch.randperm(adj.size(0)))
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
    result = Result("reorder", graph.name + ", shuffled" * shuffles, width, graph.nnz)
    result.seconds = {OURS: median(after), "unordered": median(before)}
    result.figures["ms to reorder"] = 1e3 * cost
    if max(after) < min(before):  # every round with the order beat every round without
        result.figures["products to repay"] = round(cost / (median(before) - median(after)))
    return result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_graphs(parser, graphs.DEFAULTS["cpu"])
    parser.add_argument("--width", type=int, default=64)
    add_results(parser)


def run(options: argparse.Namespace) -> None:
    SparseTensor.eye(1).reorder()  # imports SciPy, which is no cost of a graph
    cases = {
        source + ", shuffled" * shuffles: functools.partial(
            measure, source, shuffles, options.width
        )
        for source in graphs.sources(options.graphs)
        for shuffles in (False, True)
    }
    report.show(record("reorder", cases, options))
