"""Times an epoch of a three-layer GCN, with each library in a process of its own."""

import argparse
import math
import sys

from harness import epoch
from harness.operation import OURS
from harness.options import add_peer_python
from harness.peer import Peer
from harness.timing import median_seconds

ARXIV_NODES, ARXIV_EDGES = 169_343, 1_166_243


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=ARXIV_NODES)
    parser.add_argument("--edges", type=int, default=ARXIV_EDGES, help="each is stored both ways")
    add_peer_python(parser)
    parser.add_argument("--alone", action="store_true", help="leave out the peers")
    arguments = parser.parse_args()

    processes = {OURS: Peer(sys.executable)}
    if not arguments.alone:
        processes |= {name: Peer(sys.executable) for name in ("torch.sparse.mm", "embedding_bag")}
        processes["torch_sparse"] = Peer(arguments.peer_python)
        if not processes["torch_sparse"].versions:
            print("torch_sparse is missing; see --peer-python")
            processes.pop("torch_sparse").close()
    states = {
        name: process.call(epoch.prepare, name, arguments.nodes, arguments.edges)
        for name, process in processes.items()
    }
    seconds = median_seconds({name: process.turn for name, process in processes.items()})
    entries, our_loss, _ = states[OURS]
    print(f"{arguments.nodes:,} nodes, {entries:,} entries, widths {epoch.WIDTHS}")
    for name, (_, loss, peak) in states.items():
        processes[name].close()
        if not math.isclose(loss, our_loss, rel_tol=1e-4):
            raise SystemExit(f"the loss is {loss} with {name}, but {our_loss} with {OURS}")
        print(
            f"{name:16} {seconds[name]:7.3f} s ({seconds[name] / seconds[OURS]:.2f}x), "
            f"{seconds[name] / entries * 1e9:5.0f} ns per entry, peak {peak / 1e9:.2f} GB"
        )


if __name__ == "__main__":
    main()
