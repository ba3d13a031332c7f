"""Checks of arguments, whose messages name the argument."""

from __future__ import annotations

import numbers
import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from .modes import is_recording


def require_tensor(value: Any, name: str) -> None:
    if not torch.jit.is_scripting():
        if not isinstance(value, Tensor):
            raise TypeError(f"{name} must be a Tensor, not {type(value).__name__}")


def require_tensor_or_none(value: Any, name: str) -> None:
    if not torch.jit.is_scripting():
        if value is not None and (not isinstance(value, Tensor)):
            raise TypeError(f"{name} must be a Tensor or None, not {type(value).__name__}")


def from_numpy(array: Tensor) -> Tensor:
    """A copy of a NumPy array of indices or of a mask, in a dtype that we take; else the same."""
    if not torch.jit.is_scripting():
        if isinstance(array, np.ndarray) and array.dtype.kind in "biu":
            is_taken = array.dtype in (np.bool_, np.int32)
            return torch.from_numpy(array.astype(array.dtype if is_taken else np.int64, order="C"))
    return array


def integer(value: int, name: str) -> int:
    """Sizes also arrive as NumPy integers and one-element tensors."""
    if not torch.jit.is_scripting():
        if not isinstance(value, (int, torch.SymInt)):
            if not hasattr(value, "__index__") or (
                isinstance(value, Tensor) and value.numel() != 1
            ):
                raise TypeError(f"{name} must be an integer, not {type(value).__name__}")
            if isinstance(value, Tensor) and torch.jit.is_tracing():
                if not value.is_floating_point():
                    return value.reshape(()).long()  # the form of a size that follows the input
            return value.__index__()
    return value


def size_from(count: Tensor) -> int:
    """A size that was computed from what tensors hold. In a recorded program it follows them."""
    if not torch.jit.is_scripting():
        if is_recording():
            size: Any = count.long() if torch.jit.is_tracing() else count.item()
            return size
    return int(count)


def largest(sizes: list[int]) -> int:
    """`max`, which a trace would decide once and for all."""
    if not torch.jit.is_scripting():
        if torch.jit.is_tracing():
            return size_from(vector_of(sizes, torch.device("cpu")).max())
    return max(sizes)


def vector_of(sizes: list[int], device: torch.device) -> Tensor:
    if not torch.jit.is_scripting():
        if torch.jit.is_tracing():
            return torch.stack([torch.zeros((), dtype=torch.int64) + n for n in sizes]).to(device)
    return torch.tensor(sizes, device=device)


def largest_or(floor: int, index: Tensor) -> int:
    """The largest of `floor` and the elements of `index`, as a size."""
    if is_recording():
        return size_from(torch.cat([index.reshape(-1), index.new_full((1,), floor)]).max())
    return max(int(index.max()), floor) if index.numel() > 0 else floor


def size_covering(index: Tensor) -> int:
    return largest_or(-1, index) + 1


def constant(value: float, name: str) -> float:
    """A number in which nothing is differentiated, so a tensor may stand for it only as that."""
    if not torch.jit.is_scripting():
        if not isinstance(value, (float, int, torch.SymFloat)):
            if isinstance(value, np.ndarray):
                value = value[()]  # a NumPy scalar, if it has no axis
            if not isinstance(value, (Tensor, numbers.Real)):
                raise TypeError(f"{name} must be a number, not {type(value).__name__}")
            if isinstance(value, Tensor) and (
                (value.requires_grad and torch.is_grad_enabled())
                or unpack_dual(value).tangent is not None
            ):
                raise TypeError(
                    f"{name} is not differentiated; pass a number, or detach the tensor"
                )
            return float(value)
    return value


def detached(value: float, name: str) -> float:
    """A number that only decides which indices are returned, so no gradient is lost with it."""
    if not torch.jit.is_scripting():
        if isinstance(value, Tensor):
            return constant(value.detach(), name)
    return constant(value, name)


def get_layout(layout: str | None = None) -> str:
    """Checks a layout, and warns that None means 'coo'."""
    if layout is None:
        warnings.warn(
            "`layout` was not given, so the values are taken in 'coo' order", stacklevel=2
        )
        layout = "coo"
    if layout not in ["coo", "csr", "csc"]:
        raise ValueError(f"layout is '{layout}', but it must be 'coo', 'csr' or 'csc'")
    return layout


def index_vector(index: Tensor, name: str, col: Tensor) -> Tensor:
    index, col = from_numpy(index), from_numpy(col)
    require_tensor(index, name)
    if index.dtype != torch.int64 and index.dtype != torch.int32:
        raise TypeError(f"{name} has dtype {index.dtype}, but it must be int32 or int64")
    if index.dim() != 1:
        raise ValueError(f"{name} has shape {list(index.shape)}, but it must have one dimension")
    if index.device != col.device:
        raise ValueError(f"{name} is on {index.device}, but col is on {col.device}")
    return index.contiguous()


def batch_vector(batch: Tensor | None, name: str) -> Tensor | None:
    """As int32 or int64. It may be a column, of any real dtype, as when it is cut from points."""
    require_tensor_or_none(batch, name)
    if batch is None:
        return None
    if batch.dim() == 2:
        batch = batch.squeeze(1)
    # The operators refuse a complex one.
    if batch.dtype == torch.int64 or batch.dtype == torch.int32 or batch.is_complex():
        return batch
    if batch.is_floating_point():
        if bool((batch.frac() != 0).any()):
            raise ValueError(f"{name} must hold whole numbers")
    return batch.long()


def as_vector(ids: Tensor, name: str) -> Tensor:
    """Takes a column, such as `nonzero` gives, and short integers. uint8 could be a mask."""
    ids = from_numpy(ids)
    require_tensor(ids, name)
    if ids.dim() == 2 and ids.size(1) == 1:
        ids = ids.squeeze(1)
    return ids.long() if ids.dtype == torch.int8 or ids.dtype == torch.int16 else ids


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
    require_tensor(value, "value")
    if value.dim() == 0 or value.size(0) != col.numel():
        raise ValueError(
            f"value has shape {list(value.shape)}, but there are {col.numel()} entries"
        )
    if value.device != col.device:
        raise ValueError(f"value is on {value.device}, but col is on {col.device}")
    return value.contiguous()


def axis_size(given: int | None, index: Tensor) -> int:
    if given is None:
        return size_covering(index)
    given = integer(given, "each of sparse_sizes")
    if given < 0:
        raise ValueError(f"sparse_sizes holds {given}, but a size cannot be negative")
    return given


def require_pair(value: Any, name: str) -> None:
    if not torch.jit.is_scripting():
        if not (hasattr(value, "__len__") and len(value) >= 2):
            raise TypeError(f"{name} must be a pair of integers, not {value}")


def index_pair(index: Tensor, name: str) -> tuple[Tensor, Tensor]:
    if not torch.jit.is_scripting() and isinstance(index, (tuple, list)):
        parts = [from_numpy(part) for part in index]
        for part in parts:
            require_tensor(part, f"each part of {name}")
        index = torch.stack(parts)
    index = from_numpy(index)
    require_tensor(index, name)
    if index.dim() != 2 or index.size(0) != 2:
        raise ValueError(f"{name} has shape {list(index.shape)}, but it must be [2, E]")
    return index[0], index[1]


def narrowed_like(old: Tensor, index: Tensor, largest: int) -> Tensor:
    """Brings an index that was computed in int64 back to int32, if `old` is that and it fits."""
    return index.int() if old.dtype == torch.int32 and largest < 1 << 31 else index
