"""Times a training step of each layer on shuffled edge lists, with and without fusion.

The columns "PyG" and "compiled" are the times of PyG on its own, and of torch.compile of that, over
ours. "oneDNN" is that of PyG with its products on oneDNN. "both" is the speed-up over PyG of
torch.compile with fusion on, and "ceiling" is ours if the edges cost nothing. "memory" is PyG's
peak over ours.
"""

import argparse
import itertools
from pathlib import Path

import torch

from ...harness import graphs
from ...harness.options import add_device, add_graphs
from ..pyg import ONEDNN
from . import report, results
from .layers import GROUPS, LAYERS
from .measure import EdgeList, measure
from .results import COMPILED, OURS_COMPILED


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_device(parser)
    add_graphs(parser, ["small", "dense"])
    add = parser.add_argument
    add("--groups", nargs="+", choices=list(GROUPS), default=[])
    add("--layers", nargs="+", choices=list(LAYERS), default=[], metavar="LAYER")
    add("--widths", nargs="+", type=int, default=[64])
    add("--max-edges", type=int, help="cut larger graphs to this, keeping their mean degree")
    add("--onednn", action="store_true", help="add PyG with its CPU products on oneDNN")
    add("--no-compile", action="store_true", help="leave out torch.compile")
    add("--both", action="store_true", help="add torch.compile with fusion on")
    add("--rounds", type=int, default=3, help="turns of each contender; slow ones stop after two")
    add("--results", type=Path, help="a file to add cases to; those in it are not measured again")
    add("--again", action="store_true", help="measure the cases in --results too")
    add("--markdown", type=Path, metavar="RESULTS", help="only print the table of such a file")


def _measure_all(names: list[str], options: argparse.Namespace) -> list[results.Case]:
    others = [COMPILED] * (not options.no_compile) + [OURS_COMPILED] * options.both
    others += [ONEDNN] * options.onednn
    setting = graphs.Setting(options.device, rounds=options.rounds)
    resumes = options.results and options.results.exists() and not options.again
    known = results.read(options.results) if resumes else {}
    loaded = [
        EdgeList.shuffled(graphs.load(source)).cut_to(options.max_edges)
        for source in graphs.sources(options.graphs)
    ]
    cases = []
    report.show_heading()
    for name, width in itertools.product(names, options.widths):
        torch.compiler.reset()
        for graph in loaded:
            case = known.get((name, graph.name, width))
            if case is None or case.failed or not all(map(case.has_tried, others)):
                case = measure(name, graph, width, others, setting)
                if options.results:
                    results.append(options.results, case)
            report.show_case(case)
            cases.append(case)
    return cases


def run(options: argparse.Namespace) -> None:
    chosen = [name for group in options.groups for name in GROUPS[group].layers] + options.layers
    names = list(dict.fromkeys(chosen or LAYERS))
    if options.markdown:
        cases = [case for case in results.read(options.markdown).values() if case.layer in names]
        report.show_markdown(cases)
    else:
        cases = _measure_all(names, options)
        report.show_summary(cases)
    if failures := [case.title for case in cases if case.failed]:
        raise SystemExit("fastsparse raised or was wrong for " + ", ".join(failures))
