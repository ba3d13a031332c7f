"""Command-line options that several benchmarks share."""

import sys
from argparse import ArgumentParser
from collections.abc import Sequence

from . import graphs

DEFAULT_GRAPHS = ("small", "dense", "grid", "arxiv_size")


def add_graphs(parser: ArgumentParser, default: Sequence[str] = DEFAULT_GRAPHS) -> None:
    parser.add_argument(
        "--graphs",
        nargs="+",
        default=list(default),
        help=f".npz files, their folders, or {', '.join(graphs.GENERATED)} (default: %(default)s)",
    )


def add_peer_python(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--peer-python",
        default=sys.executable,
        help="an interpreter with the packages that fastsparse replaces",
    )
