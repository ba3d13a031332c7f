"""Operators that draw some of each group's points or entries.

How many they draw depends on what tensors hold. That is worked out inside an operator, where no
compiler has to follow it.
"""

from __future__ import annotations

import torch
from torch import Tensor

from .gather import take
from .indices import ind2ptr
from .points import unknown_size
from .registration.library import fake, python_operator
from .registration.recording import calls_operators


def _shares(sizes: Tensor, ratio: Tensor) -> Tensor:
    """`ceil(sizes * ratio)`, except that a rounding error in `ratio` adds nothing."""
    error = torch.finfo(torch.result_type(ratio, 1.0)).eps
    if ratio.dtype == torch.float64:  # which may have been computed in float32, or in several steps
        error = torch.finfo(torch.float32).eps if ratio.float().double().equal(ratio) else 2**-40
    wide = ratio.item() if ratio.numel() == 1 else ratio.flatten().to(sizes.device, torch.float64)
    product = sizes.double() * wide
    return torch.maximum((product * (1 - error)).ceil(), (product + 0.5).floor()).long()


def _pointers(counts: Tensor) -> Tensor:
    return torch.nn.functional.pad(counts.cumsum(0), (1, 0))


def _cloud_sizes(src: Tensor, batch: Tensor | None, batch_size: int | None) -> Tensor:
    if batch is None:
        return torch.tensor([len(src)], device="cpu")
    if batch_size is None:
        batch_size = max(int(batch.max()) + 1, 0) if batch.numel() > 0 else 0
    return ind2ptr(batch, batch_size).diff().long()


@python_operator(
    "_fps(Tensor src, Tensor? batch, SymInt? batch_size, Tensor? ratio, SymInt count,"
    " Tensor? seed) -> Tensor"
)
def _fps_kernel(
    src: Tensor,
    batch: Tensor | None,
    batch_size: int | None,
    ratio: Tensor | None,
    count: int,
    seed: Tensor | None,
) -> Tensor:
    sizes = _cloud_sizes(src, batch, batch_size)
    if ratio is None:
        return _farthest_points(src, batch, sizes.clamp(max=count), seed)
    ratio = ratio.cpu()
    ratios = ratio.flatten().tolist()
    if len(ratios) not in (1, len(sizes)):
        raise ValueError(f"ratio has {len(ratios)} elements for {len(sizes)} examples")
    if bad := [each for each in ratios if not 0 <= each < 2**31]:
        raise ValueError(f"ratio holds {bad[0]:g}, outside the valid range [0, 2^31)")
    counts = _shares(sizes, ratio)
    if all(each <= 1 for each in ratios):
        return _farthest_points(src, batch, counts, seed)
    rows = _farthest_points(src, batch, counts.minimum(sizes), seed)
    return _padded(rows, sizes.to(src.device), counts.to(src.device))


def _padded(rows: Tensor, sizes: Tensor, counts: Tensor) -> Tensor:
    """Once a cloud is used up every distance is 0, and the tie goes to its first row."""
    example = torch.repeat_interleave(counts)
    rank = torch.arange(len(example), device=rows.device) - _pointers(counts)[example]
    return _pointers(sizes)[example].masked_scatter(rank < sizes[example], rows)


def _farthest_points(
    src: Tensor, batch: Tensor | None, counts: Tensor, seed: Tensor | None
) -> Tensor:
    total = int(counts.sum())
    # A single cloud is counted on the host, so that nothing waits for a GPU.
    pointers = torch.arange(2, device=src.device) * total if batch is None else _pointers(counts)
    return torch.ops.fastsparse._farthest_points(src, batch, pointers, total, seed)


@calls_operators
def fps(
    src: Tensor,
    batch: Tensor | None,
    batch_size: int | None,
    ratio: Tensor | None,
    count: int,
    seed: Tensor | None,
) -> Tensor:
    """`count` is read only without a `ratio`."""
    return torch.ops.fastsparse._fps(src, batch, batch_size, ratio, count, seed)


@fake("_fps")
def _fake_fps(
    src: Tensor, batch: Tensor | None, _: int | None, ratio: Tensor | None, count: int, seed: Tensor
) -> Tensor:
    is_known = batch is None and ratio is None
    total = torch.sym_min(count, src.size(0)) if is_known else unknown_size()
    return src.new_empty(total, dtype=torch.int64)


@python_operator("_sample_edges(Tensor rowptr, Tensor start, float size, Tensor seed) -> Tensor")
def _sample_edges_kernel(rowptr: Tensor, start: Tensor, size: float, seed: Tensor) -> Tensor:
    degrees = (take(rowptr[1:], start) - take(rowptr[:-1], start)).clamp(min=0).long()
    if size <= 1:
        counts = _shares(degrees, torch.tensor(size, dtype=torch.float64, device="cpu"))
    else:
        counts = degrees.clamp(max=int(min(size, 1 << 62)))
    total = int(counts.sum())
    return torch.ops.fastsparse._sample_entries(rowptr, start, _pointers(counts), total, seed)


@calls_operators
def sample_edges(rowptr: Tensor, start: Tensor, size: float, seed: Tensor) -> Tensor:
    return torch.ops.fastsparse._sample_edges(rowptr, start, size, seed)


@fake("_sample_edges")
def _fake_sample_edges(rowptr: Tensor, start: Tensor, size: float, seed: Tensor) -> Tensor:
    return seed.new_empty(unknown_size())


@fake("_farthest_points", "_sample_entries")
def _fake_samples(_: Tensor, __: Tensor, pointers: Tensor, total: int, seed: Tensor) -> Tensor:
    return pointers.new_empty(total, dtype=torch.int64)
