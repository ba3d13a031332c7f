"""Turns the public sources of the benchmark's graphs into .npz files. It downloads nothing.

Give it a folder that holds, under any subfolders, the files that docs/performance.md lists.
"""

import lzma
import pickle
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Pairs = NDArray[np.int64]  # (E, 2)


class _AdjacencyLists(pickle.Unpickler):
    """Planetoid's files are pickles, which could otherwise run any code."""

    def find_class(self, module: str, name: str) -> Any:
        return {"defaultdict": defaultdict, "list": list}[name]


def _planetoid(path: Path) -> Pairs:
    with path.open("rb") as file:
        neighbors = _AdjacencyLists(file, encoding="latin1").load()
    return np.array([(node, other) for node, others in neighbors.items() for other in others])


def _csv(header_lines: int) -> Callable[[Path], Pairs]:
    return lambda path: np.loadtxt(path, np.int64, delimiter=",", skiprows=header_lines, ndmin=2)


def _pace(path: Path) -> Pairs:
    with lzma.open(path, "rt") as file:
        return np.loadtxt(file, np.int64, comments=["c", "p"], ndmin=2) - 1


def _check_ins(*paths: Path) -> Pairs:
    """Each line lists a user and then their places."""
    lines = (line.split() for path in paths for line in path.read_text().splitlines())
    return np.array([(user, place) for user, *places in lines for place in places], np.int64)


# The reader and the files of each graph. All but gowalla are undirected.
SOURCES: dict[str, tuple[Callable[..., Pairs], list[str]]] = {
    **{name: (_planetoid, [f"ind.{name}.graph"]) for name in ("cora", "citeseer", "pubmed")},
    "github": (_csv(1), ["git_edges.csv"]),
    "wiki_squirrel": (_csv(1), ["squirrel_edges.csv"]),
    "ogbl_ddi": (_csv(0), ["ogbl_ddi/raw/edge.csv.gz"]),
    "road_fla": (_pace, ["FLA.gr.xz"]),
    "gowalla": (_check_ins, ["gowalla/train.txt", "gowalla/test.txt"]),
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("sources", type=Path)
    parser.add_argument("output", type=Path)


def run(options: Namespace) -> None:
    options.output.mkdir(parents=True, exist_ok=True)
    for name, (read, files) in SOURCES.items():
        paths = [min(options.sources.rglob(file), default=None) for file in files]
        if None in paths:
            print(f"{name}: left out, as {' or '.join(files)} is missing")
            continue
        pairs = read(*paths)
        shape = pairs.max(0) + 1
        if name != "gowalla":
            pairs, shape = pairs[pairs[:, 0] != pairs[:, 1]], np.full(2, shape.max())
            pairs = np.concatenate([pairs, pairs[:, ::-1]])
        edge_index = np.unique(pairs, axis=0).T.astype(np.int32)
        np.savez_compressed(options.output / f"{name}.npz", edge_index=edge_index, shape=shape)
        print(f"{name}: {shape[0]:,} x {shape[1]:,}, {edge_index.shape[1]:,} entries")
