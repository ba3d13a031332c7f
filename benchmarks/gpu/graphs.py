"""Generated graphs with the sizes and skew of public ones, but none of their locality."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Shape:
    nodes: int
    entries: int
    skew: float  # the standard deviation of the logarithm of the degree


SHAPES = {
    "arxiv": Shape(169_343, 2_332_486, 1.6),
    "proteins": Shape(132_534, 79_122_504, 0.9),
    "reddit": Shape(232_965, 114_615_892, 1.0),
    "products": Shape(2_449_029, 123_718_280, 1.2),
}


@dataclass(frozen=True)
class Graph:
    """Sorted by row and column, without duplicates."""

    nodes: int
    row: Tensor
    col: Tensor
    value: Tensor

    def csr(self) -> Tensor:
        """With int32 indices, which suit every peer best."""
        rowptr = torch.searchsorted(self.row, torch.arange(self.nodes + 1, device=self.row.device))
        sizes = self.nodes, self.nodes
        return torch.sparse_csr_tensor(rowptr.int(), self.col.int(), self.value, sizes)

    def transposed(self) -> "Graph":
        row, order = self.col.sort(stable=True)
        return Graph(self.nodes, row, self.row[order], self.value[order])


def generate(shape: Shape, scale: float, device: torch.device) -> Graph:
    """Both ends of an edge are drawn in proportion to log-normal weights."""
    torch.manual_seed(0)
    nodes, entries = max(int(shape.nodes * scale), 2), max(int(shape.entries * scale), 1)
    weights = (torch.randn(nodes, dtype=torch.float64, device=device) * shape.skew).exp()
    bounds = (weights.cumsum(0) / weights.sum())[:-1]

    def draw() -> Tensor:
        return torch.searchsorted(bounds, torch.rand(entries, dtype=torch.float64, device=device))

    cells = (draw() * nodes + draw()).unique()
    return Graph(nodes, cells // nodes, cells % nodes, torch.rand(len(cells), device=device))
