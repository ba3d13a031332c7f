"""Times an epoch of a three-layer GCN, with each library in a process of its own."""

import argparse
import contextlib
import math
import sys

from ..harness import report
from ..harness.operation import OURS, family_of
from ..harness.options import add_peer_python, add_results
from ..harness.peer import Peer
from ..harness.results import Result, record
from ..harness.timing import median_seconds
from . import epoch

ARXIV_NODES, ARXIV_EDGES = 169_343, 1_166_243
_PEERS = "torch.sparse.mm: reduce, ready", "embedding_bag: ready"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--nodes", type=int, default=ARXIV_NODES)
    parser.add_argument("--edges", type=int, default=ARXIV_EDGES, help="each is stored both ways")
    add_peer_python(parser)
    add_results(parser)
    parser.add_argument("--alone", action="store_true", help="leave out the peers")


def measure(options: argparse.Namespace) -> Result:
    """A peak of memory is the whole process's."""
    pythons = {OURS: sys.executable}
    if not options.alone:
        pythons |= dict.fromkeys(_PEERS, sys.executable) | {"torch_sparse": options.peer_python}
    result = Result("GCN", f"{options.nodes:,} nodes", epoch.WIDTHS[0])
    with contextlib.ExitStack() as stack:
        turns, losses = {}, {}
        for name, python in pythons.items():
            process, family = stack.enter_context(Peer(python)), family_of(name)
            if name == "torch_sparse" and name not in process.versions:
                print("torch_sparse is missing; see --peer-python")
                continue
            state = process.call(epoch.prepare, name, options.nodes, options.edges)
            result.entries, losses[family], peak = state
            if math.isclose(losses[family], losses[OURS], rel_tol=1e-4):
                turns[family], result.peak_bytes[family] = process.turn, peak
            else:
                result.wrong += [family, OURS]  # nothing says who is right
        if not result.wrong:
            result.seconds = median_seconds(turns, rounds=3)
    return result


def run(options: argparse.Namespace) -> None:
    report.show(record("training", {"an epoch": lambda: measure(options)}, options))
