import argparse
import dataclasses
import json
import sys

from .examine import examine
from .report import render


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="fastsparse-doctor",
        description="Checks PyTorch, fastsparse and other PyTorch extensions, and names the cause "
        "and the fix of each problem. Changes nothing and uses no network. Exits with 1 if it "
        "finds a problem.",
    )
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.add_argument(
        "--thorough",
        action="store_true",
        help="also compare every operator and gradient on each GPU with the CPU, and fused layers "
        "with unfused ones in result and time",
    )
    parser.add_argument(
        "--timeout",
        type=_seconds,
        default=120,
        metavar="SECONDS",
        help="time limit for each import and self-test (default: %(default)s)",
    )
    args = parser.parse_args()

    report = examine(args.timeout, args.thorough, _show_progress)
    _show_progress("")
    print(json.dumps(dataclasses.asdict(report), indent=2) if args.json else render(report))
    return 1 if report.findings else 0


def _seconds(text: str) -> float:
    if not 0 < float(text) < float("inf"):
        raise argparse.ArgumentTypeError(f"must be a positive number, not {text}")
    return float(text)


def _show_progress(step: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{step}", end="", file=sys.stderr, flush=True)
