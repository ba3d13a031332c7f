"""Command-line options that several benchmarks share."""

import re
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from pathlib import Path

import torch

from . import graphs
from .timing import ROUNDS


def add_graphs(parser: ArgumentParser, default: Sequence[str] | None) -> None:
    parser.add_argument(
        "--graphs",
        nargs="+",
        default=default,
        help=f".npz files, their folders, or {', '.join(graphs.NAMES)}",
    )


def _device(name: str) -> torch.device:
    if not re.fullmatch(r"cpu|cuda(:\d+)?", name):
        raise ArgumentTypeError(f"{name!r} is not cpu, cuda or cuda:N")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= (count := torch.cuda.device_count()):
        raise ArgumentTypeError(f"there is no {name}: torch {torch.__version__} sees {count} GPUs")
    return device


def add_setting(parser: ArgumentParser, device: str = "cpu", rounds: int = ROUNDS) -> None:
    parser.add_argument("--device", type=_device, default=device, help="cpu, cuda or cuda:N")
    parser.add_argument("--scale", type=float, default=1, help="of like_ graphs, clouds and models")
    parser.add_argument("--rounds", type=int, default=rounds, help="turns of each contender")


def setting_of(options: Namespace) -> graphs.Setting:
    return graphs.Setting(options.device, options.scale, options.rounds)


def add_results(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--output", type=Path, default="results", metavar="FOLDER", help="results are added here")
    add("--minutes", type=float, default=float("inf"), help="no case starts after this long")


def add_peer_python(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--peer-python",
        default=sys.executable,
        help="an interpreter with the packages that fastsparse replaces",
    )
