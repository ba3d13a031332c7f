"""Node-classification graphs with sparse features, loaded or generated."""

import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..tensor import SparseTensor

_SPLITS = ("train_mask", "val_mask", "test_mask")
_KEYS = ("edge_index", "x_indptr", "x_indices", "x_data", "x_shape", "y", *_SPLITS)


class Dataset(NamedTuple):
    adj: SparseTensor
    features: SparseTensor  # each row sums to 1
    labels: Tensor
    train_mask: Tensor
    val_mask: Tensor
    test_mask: Tensor

    def to(self, device: torch.device) -> "Dataset":
        return Dataset._make(part.to(device) for part in self)


def _row_normalised(features: SparseTensor) -> SparseTensor:
    totals = features.sum(1).unsqueeze(1)
    return features.mul(1 / totals.masked_fill(totals == 0, 1))


def load(path: Path) -> Dataset:
    """Reads edges, features in compressed rows, labels and the three masks."""
    if not zipfile.is_zipfile(path):
        raise ValueError("it is not an .npz file" if path.exists() else "there is no such file")
    with np.load(path, allow_pickle=False) as file:
        if missing := [key for key in _KEYS if key not in file]:
            raise ValueError(f"it lacks the arrays {', '.join(missing)}")
        arrays = {key: torch.from_numpy(file[key]) for key in _KEYS}
    size, width = arrays["x_shape"].tolist()
    features = SparseTensor(
        rowptr=arrays["x_indptr"],
        col=arrays["x_indices"],
        value=arrays["x_data"].float(),
        sparse_sizes=(size, width),
    )
    adj = SparseTensor.from_edge_index(arrays["edge_index"], sparse_sizes=(size, size))
    train, val, test = (arrays[key].bool() for key in _SPLITS)
    return Dataset(adj, _row_normalised(features), arrays["y"].long(), train, val, test)


def generate(size: int = 20_000, num_classes: int = 8) -> Dataset:
    """Nodes lean towards neighbours and words of their own class; neither alone tells the class."""
    generator = torch.Generator().manual_seed(0)
    node = torch.arange(size)
    labels = node % num_classes

    def draw(per_node: int, choices: int, loyalty: float) -> tuple[Tensor, Tensor]:
        owner = node.repeat_interleave(per_node)
        pick = torch.randint(choices, owner.shape, generator=generator)
        own_class = (pick - pick % num_classes + labels[owner]) % choices
        is_loyal = torch.rand(owner.shape, generator=generator) < loyalty
        return owner, torch.where(is_loyal, own_class, pick)

    row, col = draw(10, size, 0.5)
    adj = SparseTensor(row=row, col=col, sparse_sizes=(size, size)).to_symmetric()
    row, col = draw(8, 256, 0.2)
    words = SparseTensor(row=row, col=col, sparse_sizes=(size, 256)).coalesce()
    split = torch.rand(size, generator=generator)
    return Dataset(
        adj,
        _row_normalised(words),
        labels,
        split < 0.05,
        (split >= 0.05) & (split < 0.2),
        split >= 0.2,
    )
