"""Node-classification graphs with sparse features, loaded or generated."""

import zipfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...tensor import SparseTensor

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


def _integers(arrays: dict[str, Any], name: str) -> Tensor:
    if arrays[name].dtype.kind not in "iub":
        raise ValueError(f"{name} has dtype {arrays[name].dtype}, but it must hold integers")
    return torch.from_numpy(arrays[name].astype(np.int64))


def _matrix(name: str, **parts: Any) -> SparseTensor:
    try:
        return SparseTensor(**parts)
    except (ValueError, IndexError) as error:
        raise ValueError(
            f"{name}: {str(error).removeprefix('fastsparse::SparseTensor: ')}"
        ) from None


def _features(arrays: dict[str, Any]) -> SparseTensor:
    sizes = _integers(arrays, "x_shape")
    if sizes.shape != (2,) or sizes.min() < 1:
        raise ValueError(f"x_shape is {sizes.tolist()}, but it must be [nodes, features]")
    if arrays["x_data"].dtype.kind not in "fiub" or arrays["x_data"].ndim != 1:
        raise ValueError("x_data must be a vector of numbers")
    value = torch.from_numpy(arrays["x_data"].astype(np.float32))
    if not value.isfinite().all():
        raise ValueError("x_data holds an infinite or NaN value")
    rowptr, col = _integers(arrays, "x_indptr"), _integers(arrays, "x_indices")
    name = "x_indptr, x_indices and x_data"
    return _matrix(name, rowptr=rowptr, col=col, value=value, sparse_sizes=sizes.tolist())


def _adjacency(arrays: dict[str, Any], size: int) -> SparseTensor:
    edges = _integers(arrays, "edge_index")
    if edges.dim() != 2 or edges.size(0) != 2:
        raise ValueError(f"edge_index has shape {list(edges.shape)}, but it must be [2, edges]")
    return _matrix("edge_index", row=edges[0], col=edges[1], sparse_sizes=(size, size))


def _labels(arrays: dict[str, Any], size: int) -> Tensor:
    """Classes numbered from 0, and -1 for a node whose label is negative or NaN."""
    y = arrays["y"]
    if y.shape not in ((size,), (size, 1)):
        raise ValueError(
            f"y has shape {list(y.shape)}, but it must hold a class for each of {size} nodes"
        )
    if y.dtype.kind not in "fiub" or (y.dtype.kind == "f" and (y > np.floor(y)).any()):
        raise ValueError("y must hold whole numbers")
    y, labels = y.reshape(size), np.full(size, -1)
    labels[y >= 0] = np.unique(y[y >= 0], return_inverse=True)[1]
    return torch.from_numpy(labels)


def _mask(arrays: dict[str, Any], name: str, labels: Tensor) -> Tensor:
    """From a flag for each node, or a list of nodes. Unlabelled nodes are left out."""
    given, size = arrays[name].reshape(-1), len(labels)
    if len(given) == size and np.isin(given, (0, 1)).all():
        mask = torch.from_numpy(given.astype(bool))
    elif given.dtype.kind == "b":
        raise ValueError(f"{name} has shape {list(arrays[name].shape)}, but there are {size} nodes")
    else:
        nodes = _integers(arrays, name).reshape(-1) if len(given) > 0 else labels[:0]
        if ((nodes < 0) | (nodes >= size)).any():
            raise ValueError(f"{name} lists a node outside [0, {size - 1}]")
        mask = torch.zeros(size, dtype=torch.bool).index_fill(0, nodes, True)
    mask &= labels >= 0
    if name != "val_mask" and not mask.any():
        raise ValueError(f"{name} selects no labelled node")
    return mask


def load(path: Path) -> Dataset:
    """Reads edges, features in compressed rows, labels and the three masks."""
    if not zipfile.is_zipfile(path):
        raise ValueError("it is not an .npz file" if path.exists() else "there is no such file")
    try:
        with np.load(path, allow_pickle=False) as file:
            if missing := [key for key in _KEYS if key not in file]:
                raise ValueError(f"it lacks the arrays {', '.join(missing)}")
            arrays = {key: file[key] for key in _KEYS}
    except (zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"it is damaged: {error}") from None
    features = _features(arrays)
    labels = _labels(arrays, features.size(0))
    train, val, test = (_mask(arrays, key, labels) for key in _SPLITS)
    adj = _adjacency(arrays, features.size(0))
    return Dataset(adj, _row_normalised(features), labels, train, val, test)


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
