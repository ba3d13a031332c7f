"""Checks of the arguments from which a storage is built."""

from __future__ import annotations

import warnings

import torch
from torch import Tensor


def get_layout(layout: str | None = None) -> str:
    if layout is None:
        warnings.warn(
            "`layout` was not given, so the values are taken in 'coo' order", stacklevel=2
        )
        layout = "coo"
    if layout not in ["coo", "csr", "csc"]:
        raise ValueError(f"layout is '{layout}', but it must be 'coo', 'csr' or 'csc'")
    return layout


def index_vector(index: Tensor, name: str, col: Tensor) -> Tensor:
    if not isinstance(index, Tensor):
        raise TypeError(f"{name} must be a Tensor")
    if index.dtype != torch.int64 and index.dtype != torch.int32:
        raise TypeError(f"{name} has dtype {index.dtype}, but it must be int32 or int64")
    if index.dim() != 1:
        raise ValueError(f"{name} has shape {list(index.shape)}, but it must have one dimension")
    if index.device != col.device:
        raise ValueError(f"{name} is on {index.device}, but col is on {col.device}")
    return index.contiguous()


def sized_index(index: Tensor | None, name: str, length: int, col: Tensor) -> Tensor | None:
    if index is None:
        return None
    index = index_vector(index, name, col)
    if index.numel() != length:
        raise ValueError(f"{name} has {index.numel()} elements, but {length} are needed")
    return index.to(col.dtype)


def entry_values(value: Tensor | None, col: Tensor) -> Tensor | None:
    if value is None:
        return None
    if not isinstance(value, Tensor):
        raise TypeError("value must be a Tensor")
    if value.dim() == 0 or value.size(0) != col.numel():
        raise ValueError(
            f"value has shape {list(value.shape)}, but there are {col.numel()} entries"
        )
    if value.device != col.device:
        raise ValueError(f"value is on {value.device}, but col is on {col.device}")
    return value.contiguous()


def axis_size(given: int | None, index: Tensor) -> int:
    if given is None:
        return max(int(index.max()) + 1, 0) if index.numel() > 0 else 0
    if not torch.jit.is_scripting():
        # Sizes also arrive as NumPy integers and one-element tensors.
        given = given if isinstance(given, (int, torch.SymInt)) else given.__index__()
    if given < 0:
        raise ValueError(f"sparse_sizes holds {given}, but a size cannot be negative")
    return given


def has_room_for_pointers(size: int, index: Tensor) -> bool:
    """False for an axis so long and empty that a pointer per position might not fit in memory."""
    return size <= 1 << 24 or size <= 16 * index.numel()


def index_pair(index: Tensor, name: str) -> tuple[Tensor, Tensor]:
    if not torch.jit.is_scripting() and isinstance(index, (tuple, list)):
        index = torch.stack(index)
    if index.dim() != 2 or index.size(0) != 2:
        raise ValueError(f"{name} has shape {list(index.shape)}, but it must be [2, E]")
    return index[0], index[1]


def narrowed_like(old: Tensor, index: Tensor, largest: int) -> Tensor:
    """Brings an index that was computed in int64 back to int32, if `old` is that and it fits."""
    return index.int() if old.dtype == torch.int32 and largest < 1 << 31 else index
