"""Times the samplers and sparse products beside torch_sparse and pyg-lib, on undirected graphs."""

import argparse
import math
import sys
from statistics import geometric_mean

import torch
from harness import graphs, samplers
from harness.operation import OURS
from harness.options import add_graphs, add_peer_python
from harness.peer import Peer
from harness.timing import median_seconds, turn_of

# A graph whose square takes more multiplications than this is left out of that case.
MOST_TERMS = 10**8


def speedup(case: str, source: str, peer: Peer) -> float | None:
    graph = graphs.load(source)
    if case == "spspmm" and graph.rowptr.diff()[graph.col].sum() > MOST_TERMS:
        return None
    call, size = samplers.prepare(case, OURS, source)
    peer_size = peer.call(samplers.prepare_in_peer, case, source)
    if not math.isclose(size, peer_size, rel_tol=0.1):
        raise SystemExit(f"{case} on {graph.name}: {size} edges, but the peer has {peer_size}")
    seconds = median_seconds({OURS: turn_of(call), "peer": peer.turn})
    return seconds["peer"] / seconds[OURS]


def print_row(name: str, ratios: list[float | None]) -> None:
    cells = ("-" if ratio is None else f"{ratio:.2f}x" for ratio in ratios)
    print(name.ljust(15), *(cell.rjust(10) for cell in cells), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_graphs(parser)
    parser.add_argument(
        "--cases", nargs="+", choices=list(samplers.CASES), default=list(samplers.CASES)
    )
    parser.add_argument("--threads", type=int, default=1, help="a loader's worker has one")
    add_peer_python(parser)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    peer = Peer(arguments.peer_python)
    if not peer.versions:
        raise SystemExit("torch_sparse is missing; see --peer-python")

    print("the peer's time over ours; below 1 is a loss")
    print(" " * 15, *(case.rjust(10) for case in arguments.cases))
    table = []
    for source in graphs.sources(arguments.graphs):
        graph = graphs.load(source)
        if graph.sizes[0] != graph.sizes[1]:
            print(f"{graph.name} is left out, as it is not square", file=sys.stderr)
            continue
        table.append([speedup(case, source, peer) for case in arguments.cases])
        print_row(graph.name, table[-1])
    columns = [[ratio for ratio in column if ratio] for column in zip(*table, strict=True)]
    print_row("geometric mean", [geometric_mean(column) if column else None for column in columns])
    peer.close()


if __name__ == "__main__":
    main()
