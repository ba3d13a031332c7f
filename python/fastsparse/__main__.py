"""`python -m fastsparse`."""

import argparse
from pathlib import Path

import torch

from ._demo import datasets, gcn


def _positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def _usable_device(name: str) -> torch.device:
    """Raises ValueError with the first line of torch's reason."""
    try:
        torch.zeros(1, device=name).item()
    except Exception as error:  # each kind of device fails in its own way
        raise ValueError(str(error).splitlines()[0].split(". ")[0]) from None
    return torch.device(name)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m fastsparse")
    summary = "Train a GCN, and time it beside torch.sparse.mm."
    demo = parser.add_subparsers(required=True).add_parser(
        "demo", help=summary, description=summary
    )
    demo.add_argument(
        "--data", type=Path, help="a citation graph as .npz (default: a generated graph)"
    )
    demo.add_argument(
        "--seeds", type=_positive, help="runs to average (default: 10 with --data, else 1)"
    )
    demo.add_argument("--epochs", type=_positive, default=200)
    demo.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    try:
        device = _usable_device(arguments.device)
    except ValueError as error:
        parser.exit(2, f"cannot use --device {arguments.device}: {error}\n")
    try:
        dataset = datasets.load(arguments.data) if arguments.data else datasets.generate()
    except (OSError, ValueError) as error:
        parser.exit(2, f"cannot use {arguments.data}: {error}\n")
    seeds = arguments.seeds or (10 if arguments.data else 1)
    gcn.run(dataset.to(device), seeds, arguments.epochs)


if __name__ == "__main__":
    main()
