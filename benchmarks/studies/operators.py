"""Times single operations beside their peers on either device, and checks every result first."""

import functools
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from ..harness import graphs, report
from ..harness.graphs import Setting
from ..harness.measure import measure
from ..harness.operation import OURS, REMOTE, Operation, family_of
from ..harness.options import add_graphs, add_peer_python, add_results, add_setting, setting_of
from ..harness.peer import Peer
from ..harness.results import Result, record
from ..operations.registry import GROUPS, OPERATIONS

# An operation, the source of its subject, and a width.
Case = tuple[Operation, str, int]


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
    add_results(parser)


def chosen(names: list[str]) -> list[Operation]:
    if unknown := set(names) - {*GROUPS, *OPERATIONS}:
        raise SystemExit(f"there is no group or operation named {unknown.pop()!r}; see --help")
    return [each for name in names or GROUPS for each in GROUPS.get(name) or [OPERATIONS[name]]]


def listed_by(options: Namespace, setting: Setting) -> list[Case]:
    """Graph by graph, so that a run that is cut short has still met every operation."""
    sources = graphs.sources(options.graphs or graphs.DEFAULTS[setting.device.type])
    by_turn: dict[int, list[Case]] = defaultdict(list)
    for operation in chosen(options.names):
        if setting.device.type in operation.devices:
            has_widths = len(operation.widths) > 1 and options.widths
            for turn, source in enumerate(operation.subjects or sources):
                widths = options.widths if has_widths else operation.widths
                by_turn[turn] += [(operation, source, width) for width in widths]
    return [case for each in by_turn.values() for case in each]


def cases_of(
    listed: list[Case], setting: Setting, peer: Peer, skipped: list[str]
) -> dict[str, Callable[[], Result | None]]:
    return {
        f"{operation.name}, {Path(source).stem}, width {width}": functools.partial(
            measure, operation, source, width, setting, peer, skipped
        )
        for operation, source, width in listed
    }


def run(options: Namespace) -> None:
    setting = setting_of(options)
    listed = listed_by(options, setting)
    with Peer(options.peer_python) as peer:
        cases = cases_of(listed, setting, peer, options.skip)
        results = record("operators", cases, options, peers=peer.versions)

    entered = {family_of(name) for operation, _, _ in listed for name in operation.contenders}
    if missing := entered - {name for result in results for name in result.seconds} - {OURS}:
        hint = f" ({', '.join(sorted(missing & {*REMOTE}))}: see --peer-python)"
        print(f"missing: {', '.join(sorted(missing))}{hint if missing & {*REMOTE} else ''}")
    report.show(results)
