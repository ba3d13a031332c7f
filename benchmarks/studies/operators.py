"""Times single operations beside their peers on either device, and checks every result first."""

import dataclasses
import gc
import json
import os
import platform
import sys
import time
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from pathlib import Path

import torch

import fastsparse

from ..harness import graphs, report
from ..harness.graphs import Setting
from ..harness.measure import Result, measure
from ..harness.operation import OURS, REMOTE, Operation, family_of
from ..harness.options import add_graphs, add_peer_python, add_setting, setting_of
from ..harness.peer import Peer
from ..operations.registry import GROUPS, OPERATIONS

_ENVIRONMENT = (
    "THP_MEM_ALLOC_ENABLE",
    "FASTSPARSE_CPU_ISA",
    "ATEN_CPU_CAPABILITY",
    "FBGEMM_ENABLE_INSTRUCTIONS",
    "MKL_ENABLE_INSTRUCTIONS",
)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help=f"groups ({', '.join(GROUPS)}) or operations ({', '.join(OPERATIONS)}); default: all",
    )
    add_graphs(parser, default=None)
    add_setting(parser)
    add_peer_python(parser)
    parser.add_argument("--widths", nargs="+", type=int, help="default: each operation's own")
    parser.add_argument("--skip", nargs="+", default=[], metavar="PEER", help="peers to leave out")
    parser.add_argument("--minutes", type=float, default=float("inf"), help="then no case starts")
    parser.add_argument("--plot", action="store_true", help="also draw every case")
    parser.add_argument(
        "--output", type=Path, default=Path("results/operators"), help="path without a suffix"
    )


def chosen(names: list[str]) -> list[Operation]:
    if unknown := set(names) - {*GROUPS, *OPERATIONS}:
        raise SystemExit(f"there is no group or operation named {unknown.pop()!r}; see --help")
    return [each for name in names or GROUPS for each in GROUPS.get(name) or [OPERATIONS[name]]]


def cases(options: Namespace, setting: Setting) -> list[tuple[Operation, str, int]]:
    """Graph by graph, so that a run that is cut short has still met every operation."""
    sources = graphs.sources(options.graphs or graphs.DEFAULTS[setting.device.type])
    by_turn: dict[int, list[tuple[Operation, str, int]]] = defaultdict(list)
    for operation in chosen(options.names):
        if setting.device.type in operation.devices:
            has_widths = len(operation.widths) > 1 and options.widths
            for turn, source in enumerate(operation.subjects or sources):
                widths = options.widths if has_widths else operation.widths
                by_turn[turn] += [(operation, source, width) for width in widths]
    return [case for each in by_turn.values() for case in each]


def run(options: Namespace) -> None:
    setting = setting_of(options)
    listed, deadline = cases(options, setting), time.monotonic() + 60 * options.minutes
    peer = Peer(options.peer_python)
    is_gpu = setting.device.type == "cuda"
    heading = {
        "machine": torch.cuda.get_device_name(setting.device) if is_gpu else platform.platform(),
        "threads": options.threads,
        "torch": torch.__version__,
        "fastsparse": fastsparse.build_info(),
        "peers": peer.versions,
        "environment": {name: os.environ.get(name) for name in _ENVIRONMENT},
    }
    options.output.parent.mkdir(parents=True, exist_ok=True)
    results: list[Result] = []
    # One line for each case as it ends, so that a run that is cut short keeps what it has.
    with options.output.with_suffix(".jsonl").open("w") as file:
        print(json.dumps(heading), file=file, flush=True)
        for number, (operation, source, width) in enumerate(listed):
            if time.monotonic() > deadline:
                print(f"out of time: {len(listed) - number} cases have not run")
                break
            label = f"{operation.name}, {Path(source).stem}, K={width}"
            print(f"[{number + 1}/{len(listed)}] {label}", file=sys.stderr)
            if result := measure(operation, source, width, setting, peer, options.skip):
                results.append(result)
                print(json.dumps(dataclasses.asdict(result)), file=file, flush=True)
            fastsparse.check_errors()
            gc.collect()  # some peers' operands are in reference cycles
    peer.close()

    print(report.tables(results))
    entered = {family_of(name) for operation, _, _ in listed for name in operation.contenders}
    if missing := entered - {name for result in results for name in result.seconds} - {OURS}:
        hint = f" ({', '.join(sorted(missing & {*REMOTE}))}: see --peer-python)"
        print(f"\nmissing: {', '.join(sorted(missing))}{hint if missing & {*REMOTE} else ''}")
    if options.plot:
        report.plot(results, options.output.with_suffix(".png"))
    if any(result.wrong or OURS in result.failed for result in results):
        raise SystemExit("a result was wrong, or fastsparse failed")
