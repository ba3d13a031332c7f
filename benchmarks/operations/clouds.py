"""Seeded clouds of points, in float32. NumPy draws them, so they are the same for every torch."""

import numpy as np
import torch
from torch import Tensor

SHAPES = ("uniform", "surface", "clumped")


def cloud(shape: str, count: int, width: int = 3) -> Tensor:
    """A cube, a rippled sphere, or 200 clumps whose densities span six orders of magnitude."""
    random = np.random.default_rng(0)
    points = random.normal(size=(count, width))
    if shape == "uniform":
        points = random.random((count, width))
    elif shape == "surface":
        points /= np.linalg.norm(points, axis=1, keepdims=True)
        points *= 1 + 0.1 * np.sin(8 * points[:, :1]) * np.cos(5 * points[:, 1:2])
    else:
        clump = random.integers(200, size=count)
        spreads = 10 ** random.uniform(-3, -1, size=(200, 1))
        points = points * spreads[clump] + random.random((200, width))[clump]
    return torch.from_numpy(points).float()


def plane(count: int, width: int) -> Tensor:
    """A square that lies askew among `width` coordinates."""
    axes = np.random.default_rng(1).normal(size=(2, width))
    return cloud("uniform", count, 2) @ torch.from_numpy(axes).float()


def molecules(count: int, atoms: int) -> tuple[Tensor, Tensor]:
    """Random chains with bonds of 1.5 Å, and their batch."""
    bonds = np.random.default_rng(0).normal(size=(count, atoms, 3))
    bonds *= 1.5 / np.linalg.norm(bonds, axis=2, keepdims=True)
    pos = torch.from_numpy(bonds.cumsum(1)).float().flatten(0, 1)
    return pos, torch.arange(count * atoms) // atoms


def crystal(count: int) -> tuple[Tensor, Tensor]:
    """Atoms at 0.08 per cubic Å in a triclinic cell, and that cell, in float64."""
    cell = torch.tensor([[1, 0, 0], [0.3, 1, 0], [0.2, -0.2, 1]]).double() * (count / 0.08) ** (
        1 / 3
    )
    return cloud("uniform", count).double() @ cell, cell
