"""Times attention, forward plus backward on the CPU, beside PyG's gather, softmax and scatter."""

import argparse
import itertools
from collections.abc import Callable
from functools import partial

import torch
from harness import graphs
from harness.graphs import Graph, features
from harness.memory import with_peak_bytes
from harness.operation import OURS, agrees, fingerprint
from harness.options import add_graphs
from harness.timing import median_seconds, turn_of
from torch import Tensor
from torch.nn import functional
from torch_geometric.utils import scatter, softmax

import fastsparse

Attend = Callable[[Tensor, Tensor, Tensor], Tensor]
Step = Callable[[], tuple[Tensor, ...]]


def by_fastsparse(graph: Graph, form: str) -> Attend:
    adj = fastsparse.SparseTensor(rowptr=graph.rowptr, col=graph.col, sparse_sizes=graph.sizes)
    return partial(fastsparse.gat_attention if form == "gat" else fastsparse.dot_attention, adj)


def by_pyg(graph: Graph, form: str, rowptr: Tensor | None) -> Attend:
    """The steps of GATConv and TransformerConv. With `rowptr`, softmax works on segments."""

    def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        q, k = q.index_select(0, graph.row), k.index_select(0, graph.col)
        scores = (
            functional.leaky_relu(q + k, 0.2)
            if form == "gat"
            else (q * k).sum(2) / q.size(2) ** 0.5
        )
        weights = softmax(scores, graph.row, rowptr, graph.sizes[0])
        messages = weights.unsqueeze(2) * v.index_select(0, graph.col)
        return scatter(messages, graph.row, 0, graph.sizes[0])

    return attend


def steps_of(graph: Graph, form: str, heads: int, width: int) -> dict[str, Step]:
    rows, cols = graph.sizes
    keys = (heads,) if form == "gat" else (heads, width)
    shapes = (rows, *keys), (cols, *keys), (cols, heads, width)
    operands = [(4 * features(*shape, seed=i)).requires_grad_() for i, shape in enumerate(shapes)]
    grad = features(rows, heads, width, seed=3)

    def step(attend: Attend) -> tuple[Tensor, ...]:
        out = attend(*operands)
        return out.detach(), *torch.autograd.grad(out, operands, grad)

    return {
        OURS: partial(step, by_fastsparse(graph, form)),
        "PyG: index": partial(step, by_pyg(graph, form, None)),
        "PyG: pointers": partial(step, by_pyg(graph, form, graph.rowptr)),
    }


def measure(graph: Graph, form: str, heads: int, width: int) -> str:
    """One line of the table. PyG gets the best time and the best peak of its forms."""
    steps = steps_of(graph, form, heads, width)
    ours, our_peak = with_peak_bytes(steps[OURS])  # which also transposes the pattern
    peaks = []
    for name in steps.keys() - {OURS}:
        theirs, peak = with_peak_bytes(steps[name])
        peaks.append(peak)
        for actual, expected in zip(ours, theirs, strict=True):
            if not agrees(fingerprint(actual), fingerprint(expected), 1e-3):
                raise SystemExit(f"{graph.name}, {form}: the results differ from those of {name}")
    seconds = median_seconds({name: turn_of(step) for name, step in steps.items()})
    our_time = seconds.pop(OURS)
    time, peak = min(seconds.values()), min(peaks)
    return (
        f"{graph.name:>14}{form:>6}{our_time * 1e3:9.2f}{time * 1e3:9.1f}{time / our_time:8.1f}x"
        f"{our_peak / 1e6:9.1f}{peak / 1e6:9.1f}{peak / our_peak:8.1f}x"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_graphs(parser, ["small", "dense", "grid"])
    parser.add_argument("--heads", type=int, default=4)
    parser.add_argument("--width", type=int, default=16, help="features per head")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    print(f"{'graph':>14}{'form':>6}", *(f"{t:>8}" for t in ("ms", "PyG", "", "MB", "PyG")))
    for source, form in itertools.product(graphs.sources(options.graphs), ("gat", "dot")):
        print(measure(graphs.load(source), form, options.heads, options.width), flush=True)


if __name__ == "__main__":
    main()
