"""Measures fastsparse beside its peers. A ratio is a peer's time over ours: below 1 is a loss."""

import argparse
import importlib
import warnings

import torch

COMMANDS = {
    "headline": "a short set of products and whole models, on a CPU or a GPU",
    "operators": "single operations, on a CPU or a GPU",
    "reorder": "what renumbering a graph costs and gains",
    "training": "an epoch of a GCN",
    "pyg-layers": "PyG's and hand-written layers on a fixed graph, with and without fusion",
    "pyg-models": "PyG's models on a new graph at every step",
    "forces": "whole potentials that train on forces, and the largest system that fits",
    "distributed": "a sharded product",
    "tuning": "the constants of the CUDA kernels",
    "tables": "writes a folder of results into the README and docs/performance.md",
    "graph-files": "turns the public sources into the files that --graphs takes",
}


def main() -> None:
    listing = "\n".join(f"  {name:13}{purpose}" for name, purpose in COMMANDS.items())
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog="commands:\n" + listing,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=COMMANDS, metavar="command")
    parser.add_argument("options", nargs=argparse.REMAINDER, help="try --help after the command")
    chosen = parser.parse_args()

    # Imported only now, as some need PyG.
    study = importlib.import_module(f"benchmarks.studies.{chosen.command.replace('-', '_')}")
    parser = argparse.ArgumentParser(f"{parser.prog} {chosen.command}", description=study.__doc__)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    study.add_arguments(parser)
    options = parser.parse_args(chosen.options)
    torch.set_num_threads(options.threads)
    if "device" in options and options.device.type == "cuda":
        torch.cuda.set_device(options.device.index or 0)
    warnings.filterwarnings("ignore", "Sparse (CSR|invariant)")
    study.run(options)


if __name__ == "__main__":
    main()
