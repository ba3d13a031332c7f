"""Times fastsparse and its peers on one GPU. A ratio above 1 means that fastsparse is faster."""

import argparse
import statistics
import warnings
from collections import defaultdict
from collections.abc import Iterator

import torch

import fastsparse

from .attention import attention_cases
from .cases import OURS, Case, product_cases, scatter_cases
from .graphs import SHAPES, generate
from .points import point_cases
from .sweep import speedups
from .timing import copy_bandwidth, median_seconds


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cuda:0")
    parser.add_argument("--graphs", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--widths", nargs="+", type=int, default=[16, 47, 64, 100, 256])
    parser.add_argument("--scale", type=float, default=1, help="of the numbers of nodes and edges")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--sweep", action="store_true", help="also vary the tuning constants")
    return parser.parse_args()


def all_cases(options: argparse.Namespace) -> Iterator[Case]:
    """Prints a heading before each group."""
    for name in options.graphs:
        graph = generate(SHAPES[name], options.scale, options.device)
        print(f"\nLike {name}: {graph.nodes:,} nodes, {len(graph.col):,} entries")
        yield from product_cases(graph, options.widths)
        yield from scatter_cases(graph)
        yield from attention_cases(graph)
    print("\nClouds of points")
    yield from point_cases(options.scale, options.device)


def check_agreement(case: Case) -> None:
    """Also warms every run up, and drops a peer that cannot run the case."""
    ours = case.runs[OURS]()
    for name in case.runs.keys() - {OURS}:
        try:
            error = float((case.runs[name]() - ours).abs().max() / ours.abs().max())
        except RuntimeError as refusal:
            print(f"  {name} cannot run the next case: {str(refusal).splitlines()[0]}")
            del case.runs[name]
            continue
        if not error < 1e-4:
            raise SystemExit(f"{case.name}, K = {case.width}: {name} differs by {error:.1e}")
    fastsparse.check_errors()


def peer_ratios(seconds: dict[str, float]) -> dict[str, float]:
    ratios = {name: time / seconds[OURS] for name, time in seconds.items() if name != OURS}
    if direct := [ratio for name, ratio in ratios.items() if name.startswith("cuSPARSE")]:
        ratios["best cuSPARSE"] = min(direct)
    return ratios


def listed(ratios: dict[str, float]) -> str:
    return ", ".join(f"{name} {ratio:.2f}x" for name, ratio in ratios.items())


def main() -> None:
    options = parse_arguments()
    device = options.device
    warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")
    if device.type == "cuda":
        torch.cuda.set_device(device)
    bandwidth = copy_bandwidth(device)
    card = torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU (a dry run)"
    print(f"{card}, torch {torch.__version__}, copy bandwidth {bandwidth / 1e9:.0f} GB/s")

    history: dict[tuple[str, str], list[float]] = defaultdict(list)
    for case in all_cases(options):
        check_agreement(case)
        seconds = median_seconds(case.runs, options.rounds, device)
        ratios = peer_ratios(seconds)
        print(
            f"  {case.name:<36} K={case.width:<4}{seconds[OURS] * 1e3:9.3f} ms "
            f"{case.least_bytes / seconds[OURS] / bandwidth:4.0%} of copy  {listed(ratios)}",
            flush=True,
        )
        for peer, ratio in ratios.items():
            history[case.name, f"over {peer}"].append(ratio)
        if options.sweep and case.name == "forward":
            gains = speedups(case.runs[OURS], options.rounds, device)
            print(f"    {listed(gains)}")
            for setting, gain in gains.items():
                history["tuning", setting].append(gain)

    print()
    for (name, rival), values in sorted(history.items()):
        mean = statistics.geometric_mean(values)
        print(f"{name} {rival}: geometric mean {mean:.2f}x, worst {min(values):.2f}x")


if __name__ == "__main__":
    main()
