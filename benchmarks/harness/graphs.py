"""Graphs to measure on. NumPy draws all inputs, so every interpreter sees the same numbers."""

import functools
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


@dataclass(frozen=True)
class Graph:
    """Entries ordered by row and then column, without duplicates."""

    name: str
    row: Tensor
    col: Tensor
    sizes: tuple[int, int]

    @property
    def nnz(self) -> int:
        return self.col.numel()

    @functools.cached_property
    def rowptr(self) -> Tensor:
        return torch.searchsorted(self.row, torch.arange(self.sizes[0] + 1))

    @functools.cached_property
    def value(self) -> Tensor:
        return features(self.nnz, seed=1) + 1

    @functools.cached_property
    def shuffle(self) -> Tensor:
        return torch.from_numpy(np.random.default_rng(2).permutation(self.nnz))


def features(*shape: int, seed: int = 0) -> Tensor:
    return torch.from_numpy(np.random.default_rng(seed).random(shape, dtype=np.float32)).sub(0.5)


def _undirected(name: str, size: int, a: NDArray[np.int64], b: NDArray[np.int64]) -> Graph:
    cells = np.concatenate([a * size + b, b * size + a])
    cells.sort()
    cells = torch.from_numpy(cells).unique_consecutive()
    return Graph(name, cells // size, cells % size, (size, size))


def power_law(name: str, size: int, num_edges: int) -> Graph:
    """One end of each edge is uniform and the other heavy-tailed; the numbering has no locality."""
    random = np.random.default_rng(0)
    popular = random.permutation(size)[(random.random(num_edges) ** 2.5 * size).astype(np.int64)]
    return _undirected(name, size, random.integers(size, size=num_edges), popular)


def grid(name: str, side: int) -> Graph:
    node = np.arange(side * side).reshape(side, side)
    a = np.concatenate([node[:-1].ravel(), node[:, :-1].ravel()])
    return _undirected(
        name, side * side, a, np.concatenate([node[1:].ravel(), node[:, 1:].ravel()])
    )


GENERATED = {
    "small": lambda: power_law("small", 3_000, 6_000),
    "dense": lambda: power_law("dense", 4_000, 400_000),
    "grid": lambda: grid("grid", 400),
    "arxiv_size": lambda: power_law("arxiv_size", 169_343, 1_166_243),
    "crowded": lambda: power_law("crowded", 130_000, 8_000_000),
}


@functools.lru_cache(maxsize=1)
def load(source: str) -> Graph:
    """`source` is the name of a generated graph, or an .npz file with `edge_index` and `shape`."""
    if source in GENERATED:
        return GENERATED[source]()
    with np.load(source, allow_pickle=False) as file:
        num_rows, num_cols = file["shape"].tolist()
        row, col = torch.from_numpy(file["edge_index"]).long()
    cells = (row * num_cols + col).unique()
    return Graph(Path(source).stem, cells // num_cols, cells % num_cols, (num_rows, num_cols))


def sources(names: list[str]) -> list[str]:
    """Replaces each folder by its .npz files."""
    found: list[str] = []
    for name in names:
        if name not in GENERATED and not Path(name).exists():
            raise SystemExit(f"{name!r} is neither a path nor one of {', '.join(GENERATED)}")
        found += map(str, sorted(Path(name).glob("*.npz"))) if Path(name).is_dir() else [name]
    return found
