"""Command-line options that several benchmarks share."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

import torch

from . import graphs


def add_graphs(parser: ArgumentParser, default: Sequence[str] | None) -> None:
    parser.add_argument(
        "--graphs",
        nargs="+",
        default=default,
        help=f".npz files, their folders, or {', '.join(graphs.NAMES)}",
    )


def add_device(parser: ArgumentParser, default: str = "cpu") -> None:
    parser.add_argument("--device", type=torch.device, default=default)


def add_setting(parser: ArgumentParser, device: str = "cpu") -> None:
    add_device(parser, device)
    parser.add_argument("--scale", type=float, default=1, help="of the like_ graphs and of clouds")
    parser.add_argument("--rounds", type=int, default=graphs.Setting.rounds)


def setting_of(options: Namespace) -> graphs.Setting:
    return graphs.Setting(options.device, options.scale, options.rounds)


def add_peer_python(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--peer-python",
        default=sys.executable,
        help="an interpreter with the packages that fastsparse replaces",
    )
