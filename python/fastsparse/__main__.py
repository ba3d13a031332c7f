"""`python -m fastsparse`."""

import argparse
from pathlib import Path

import torch

from ._cli import stand_ins
from ._cli.demo import datasets, gcn
from ._cli.run import run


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


def _add_demo_options(demo: argparse.ArgumentParser) -> None:
    demo.add_argument(
        "--data", type=Path, help="a citation graph as .npz (default: a generated graph)"
    )
    demo.add_argument(
        "--seeds", type=_positive, help="runs to average (default: 10 with --data, else 1)"
    )
    demo.add_argument("--epochs", type=_positive, default=200)
    demo.add_argument("--device", default="cpu")


def _demo(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> None:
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


def _add_run_options(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [--report] [-m] script [arguments ...]"
    parser.add_argument(
        "--report", action="store_true", help="end by listing which calls were fused, and why not"
    )
    parser.add_argument("-m", action="store_true", help="the script is a module, as in python -m")
    parser.add_argument("script", nargs=argparse.REMAINDER, help="the script and its arguments")


def _run(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> None:
    if not arguments.script:
        parser.error("run needs a script")
    run(["-m"] * arguments.m + arguments.script, arguments.report)


def _add_stand_in_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("packages", nargs="*", help=f"default: {', '.join(stand_ins.VERSIONS)}")
    how = parser.add_mutually_exclusive_group()
    how.add_argument("--replace", action="store_true", help="remove originals that are installed")
    how.add_argument("--wheel-dir", type=Path, help="install nothing; write wheels to this folder")


def _make_stand_ins(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> None:
    names = [name.replace("-", "_") for name in arguments.packages or stand_ins.VERSIONS]
    if unknown := [name for name in names if name not in stand_ins.VERSIONS]:
        parser.error(f"{unknown[0]} is not among {', '.join(stand_ins.VERSIONS)}")
    try:
        if arguments.wheel_dir:
            stand_ins.write_wheels(names, arguments.wheel_dir)
        else:
            stand_ins.install(names, arguments.replace)
    except (OSError, stand_ins.OriginalInstalledError) as error:
        parser.exit(1, f"cannot make the stand-ins: {error}\n")
    print("Wrote" if arguments.wheel_dir else "Installed", "stand-ins for", ", ".join(names))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m fastsparse")
    commands = parser.add_subparsers(required=True)
    for name, summary, add_options, action in [
        ("run", "Run an unedited PyG program on fused kernels.", _add_run_options, _run),
        (
            "stand-ins",
            "Let pip and uv count the replaced packages as installed.",
            _add_stand_in_options,
            _make_stand_ins,
        ),
        ("demo", "Train a GCN, and time it beside torch.sparse.mm.", _add_demo_options, _demo),
    ]:
        command = commands.add_parser(name, help=summary, description=summary)
        command.set_defaults(action=action)
        add_options(command)
    arguments = parser.parse_args()
    arguments.action(parser, arguments)


if __name__ == "__main__":
    main()
