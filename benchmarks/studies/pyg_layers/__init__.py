"""Times a training step of each layer on shuffled edge lists, with and without fusion.

"oneDNN" is PyTorch with its products on oneDNN. "both" is the speed-up over PyTorch of
torch.compile with fusion on, and "ceiling" is ours if the edges cost nothing.
"""

import argparse
import functools
import itertools

import torch

from ...harness import graphs, report
from ...harness.options import add_graphs, add_results, add_setting, setting_of
from ...harness.results import Result, read, record
from ..steps import COMPILED, ONEDNN, OURS_COMPILED
from .layers import GROUPS, LAYERS
from .measure import EdgeList, measure

STUDY = "pyg-layers"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_setting(parser, rounds=3)
    add_results(parser)
    add_graphs(parser, ["small", "dense"])
    add = parser.add_argument
    add("--groups", nargs="+", choices=list(GROUPS), default=[])
    add("--layers", nargs="+", choices=list(LAYERS), default=[], metavar="LAYER")
    add("--widths", nargs="+", type=int, default=[64])
    add("--max-edges", type=int, help="cut larger graphs to this, keeping their mean degree")
    add("--onednn", action="store_true", help="add PyG with its CPU products on oneDNN")
    add("--no-compile", action="store_true", help="leave out torch.compile")
    add("--both", action="store_true", help="add torch.compile with fusion on")
    add("--resume", action="store_true", help="skip the cases that --output has already")


def run(options: argparse.Namespace) -> None:
    setting = setting_of(options)
    if options.onednn and setting.device.type != "cpu":
        raise SystemExit("--onednn is for a CPU")
    chosen = [name for group in options.groups for name in GROUPS[group].layers] + options.layers
    others = [COMPILED] * (not options.no_compile) + [OURS_COMPILED] * options.both
    others += [ONEDNN] * options.onednn
    # Drawn on the CPU, as the layers' other inputs are.
    loaded = [
        EdgeList.shuffled(graphs.load(source, graphs.Setting(scale=setting.scale)))
        for source in graphs.sources(options.graphs)
    ]
    loaded = [graph.cut_to(options.max_edges) for graph in loaded]
    known = {
        (each.name, each.width, each.subject)
        for each in (read(options.output) if options.resume else [])
        if (each.study, each.setup["device"]) == (STUDY, setting.device.type)
        and not each.is_fault
        and {*others} <= {*each.seconds, *each.failed, *each.wrong}
    }

    def case(name: str, width: int, graph: EdgeList) -> Result:
        if graph is loaded[0]:  # one compilation serves every graph
            torch.compiler.reset()
        return measure(name, graph, width, others, setting)

    cases = {
        f"{name}, {graph.name}, width {width}": functools.partial(case, name, width, graph)
        for name, width, graph in itertools.product(chosen or LAYERS, options.widths, loaded)
        if (name, width, graph.name) not in known
    }
    results = record(STUDY, cases, options)
    titles = {name: title for title, group in GROUPS.items() for name in group.layers}
    groups = report.grouped(results, lambda case: titles.get(case.name, "failed"))
    tables = (report.table(*each, report.name_and_subject) for each in groups.items())
    report.conclude(results, tables)
