"""Times fastsparse's CPU operators beside their peers, and checks every result."""

import argparse
import dataclasses
import json
import os
import platform
import sys
from pathlib import Path

import torch
from harness import graphs, report
from harness.cases import OPERATIONS, measure
from harness.operation import REMOTE
from harness.options import add_graphs, add_peer_python
from harness.peer import Peer

import fastsparse


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add_graphs(parser)
    parser.add_argument(
        "--operations", nargs="+", choices=list(OPERATIONS), default=list(OPERATIONS)
    )
    parser.add_argument(
        "--widths", nargs="+", type=int, help="feature counts (default: each operation's own)"
    )
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    add_peer_python(parser)
    parser.add_argument("--skip", nargs="+", default=[], metavar="PEER", help="peers to leave out")
    parser.add_argument(
        "--output", type=Path, default=Path("results"), help="folder for cpu.json and cpu.png"
    )
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    sources = graphs.sources(arguments.graphs)
    if not sources:
        raise SystemExit("there is no .npz file in " + ", ".join(arguments.graphs))
    torch.set_num_threads(arguments.threads)
    peer = Peer(arguments.peer_python)
    skipped = arguments.skip
    if not peer.versions:
        print("torch_sparse and torch_scatter are missing; see --peer-python", file=sys.stderr)
        skipped = [*skipped, *REMOTE]

    cases = [
        (name, source, width)
        for source in sources
        for name in arguments.operations
        for width in (
            arguments.widths
            if arguments.widths and len(OPERATIONS[name].widths) > 1
            else OPERATIONS[name].widths
        )
    ]
    results = []
    for number, (name, source, width) in enumerate(cases, 1):
        print(f"[{number}/{len(cases)}] {name}, {Path(source).stem}, K={width}", file=sys.stderr)
        results.append(measure(name, source, width, peer, skipped))
    peer.close()
    results.sort(key=lambda result: arguments.operations.index(result.operation))
    print(report.tables(results))

    setting = {
        "machine": platform.platform(),
        "threads": arguments.threads,
        "torch": torch.__version__,
        "fastsparse": fastsparse.build_info(),
        "peers": peer.versions,
        "environment": {
            name: os.environ.get(name) for name in ("FASTSPARSE_CPU_ISA", "THP_MEM_ALLOC_ENABLE")
        },
    }
    arguments.output.mkdir(parents=True, exist_ok=True)
    record = setting | {"results": [dataclasses.asdict(result) for result in results]}
    (arguments.output / "cpu.json").write_text(json.dumps(record, indent=1))
    report.plot(results, arguments.output / "cpu.png")


if __name__ == "__main__":
    main()
