"""Times an epoch of a three-layer GCN, with each library in a process of its own."""

import argparse
import math
import sys

from ..harness.operation import OURS, family_of
from ..harness.options import add_peer_python
from ..harness.peer import Peer
from ..harness.timing import median_seconds
from . import epoch

ARXIV_NODES, ARXIV_EDGES = 169_343, 1_166_243


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--nodes", type=int, default=ARXIV_NODES)
    parser.add_argument("--edges", type=int, default=ARXIV_EDGES, help="each is stored both ways")
    add_peer_python(parser)
    parser.add_argument("--alone", action="store_true", help="leave out the peers")


def run(options: argparse.Namespace) -> None:
    processes = {OURS: Peer(sys.executable)}
    if not options.alone:
        processes |= {
            name: Peer(sys.executable)
            for name in ("torch.sparse.mm: reduce, ready", "embedding_bag: ready")
        }
        processes["torch_sparse"] = Peer(options.peer_python)
        if "torch_sparse" not in processes["torch_sparse"].versions:
            print("torch_sparse is missing; see --peer-python")
            processes.pop("torch_sparse").close()
    states = {
        name: process.call(epoch.prepare, name, options.nodes, options.edges)
        for name, process in processes.items()
    }
    seconds = median_seconds({name: process.turn for name, process in processes.items()}, rounds=3)
    entries, our_loss, _ = states[OURS]
    print(f"{options.nodes:,} nodes, {entries:,} entries, widths {epoch.WIDTHS}")
    for name, (_, loss, peak) in states.items():
        processes[name].close()
        if not math.isclose(loss, our_loss, rel_tol=1e-4):
            raise SystemExit(f"the loss is {loss} with {name}, but {our_loss} with {OURS}")
        print(
            f"{family_of(name):16} {seconds[name]:7.3f} s ({seconds[name] / seconds[OURS]:.2f}x), "
            f"{seconds[name] / entries * 1e9:5.0f} ns per entry, peak {peak / 1e9:.2f} GB"
        )
