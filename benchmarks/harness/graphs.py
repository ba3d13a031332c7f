"""Graphs to measure on. NumPy draws the inputs of a CPU, so every interpreter sees the same."""

import functools
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .timing import CPU, ROUNDS


@dataclass(frozen=True)
class Setting:
    device: torch.device = CPU
    scale: float = 1  # of the `like_` graphs, the clouds and the models' inputs
    rounds: int = ROUNDS


@dataclass(frozen=True, eq=False)
class Graph:
    """Entries ordered by row and then column, without duplicates."""

    name: str
    row: Tensor
    col: Tensor
    sizes: tuple[int, int]

    @property
    def nnz(self) -> int:
        return self.col.numel()

    @property
    def device(self) -> torch.device:
        return self.col.device

    @functools.cached_property
    def rowptr(self) -> Tensor:
        return torch.searchsorted(self.row, torch.arange(self.sizes[0] + 1, device=self.device))

    @functools.cached_property
    def value(self) -> Tensor:
        return features(self.nnz, seed=1, device=self.device) + 1

    @functools.cached_property
    def shuffle(self) -> Tensor:
        if not self.col.is_cpu:
            return torch.randperm(self.nnz, device=self.device)
        return torch.from_numpy(np.random.default_rng(2).permutation(self.nnz))

    @functools.cached_property
    def transposed(self) -> "Graph":
        row, order = self.col.sort(stable=True)
        graph = Graph(self.name, row, self.row[order], (self.sizes[1], self.sizes[0]))
        vars(graph)["value"] = self.value[order]
        return graph


def features(*shape: int, seed: int = 0, device: torch.device = CPU) -> Tensor:
    if device.type != "cpu":
        generator = torch.Generator(device).manual_seed(seed)
        return torch.rand(shape, generator=generator, device=device).sub_(0.5)
    return torch.from_numpy(np.random.default_rng(seed).random(shape, dtype=np.float32)).sub(0.5)


def _undirected(name: str, size: int, a: NDArray[np.int64], b: NDArray[np.int64]) -> Graph:
    positions = np.concatenate([a * size + b, b * size + a])
    positions.sort()
    positions = torch.from_numpy(positions).unique_consecutive()
    return Graph(name, positions // size, positions % size, (size, size))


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


def molecules(name: str, count: int) -> Graph:
    """A mini-batch: chains of 25 atoms, each bonded to one of the three before it."""
    atom = np.arange(25 * count)
    atom = atom[atom % 25 > 0]
    back = np.minimum(np.random.default_rng(0).integers(1, 4, len(atom)), atom % 25)
    return _undirected(name, 25 * count, atom, atom - back)


def lookalike(name: str, setting: Setting) -> Graph:
    """Drawn on the device. Both ends of an edge follow log-normal weights, with no locality."""
    nodes, entries, skew = LOOKALIKES[name]
    nodes, entries = max(int(nodes * setting.scale), 2), max(int(entries * setting.scale), 1)
    generator = torch.Generator(setting.device).manual_seed(0)
    options: dict[str, Any] = {
        "generator": generator,
        "dtype": torch.float64,
        "device": setting.device,
    }
    weights = (torch.randn(nodes, **options) * skew).exp()
    bounds = (weights.cumsum(0) / weights.sum())[:-1]
    row, col = (torch.searchsorted(bounds, torch.rand(entries, **options)) for _ in range(2))
    positions = (row * nodes + col).unique()
    return Graph(name, positions // nodes, positions % nodes, (nodes, nodes))


# The nodes, the entries and the deviation of the logarithm of the degree, of public graphs.
LOOKALIKES = {
    "like_cora": (2_708, 10_556, 0.6),
    "like_arxiv": (169_343, 2_332_486, 1.6),
    "like_proteins": (132_534, 79_122_504, 0.9),
    "like_reddit": (232_965, 114_615_892, 1.0),
    "like_products": (2_449_029, 123_718_280, 1.2),
}
GENERATED = {
    "molecules": lambda: molecules("molecules", 128),
    "small": lambda: power_law("small", 3_000, 6_000),
    "dense": lambda: power_law("dense", 4_000, 400_000),
    "grid": lambda: grid("grid", 400),
    "arxiv_size": lambda: power_law("arxiv_size", 169_343, 1_166_243),
    "crowded": lambda: power_law("crowded", 130_000, 8_000_000),
}
NAMES = [*GENERATED, *LOOKALIKES]
DEFAULTS = {"cpu": ["small", "dense", "grid", "arxiv_size"], "cuda": ["molecules", *LOOKALIKES]}


def _read(path: str) -> Graph:
    with np.load(path, allow_pickle=False) as file:
        num_rows, num_cols = file["shape"].tolist()
        row, col = torch.from_numpy(file["edge_index"]).long()
    positions = (row * num_cols + col).unique()
    return Graph(Path(path).stem, positions // num_cols, positions % num_cols, (num_rows, num_cols))


@functools.lru_cache(maxsize=1)
def load(source: str, setting: Setting = Setting()) -> Graph:
    """`source` is the name of a generated graph, or an .npz file with `edge_index` and `shape`."""
    if source in LOOKALIKES:
        return lookalike(source, setting)
    graph = GENERATED[source]() if source in GENERATED else _read(source)
    return replace(graph, row=graph.row.to(setting.device), col=graph.col.to(setting.device))


def sources(names: list[str]) -> list[str]:
    """Replaces each folder by its .npz files."""
    found: list[str] = []
    for name in names:
        if name not in NAMES and not Path(name).exists():
            raise SystemExit(f"{name!r} is neither a path nor one of {', '.join(NAMES)}")
        found += map(str, sorted(Path(name).glob("*.npz"))) if Path(name).is_dir() else [name]
    if not found:
        raise SystemExit("there is no .npz file in " + ", ".join(names))
    return found
