"""`torch.ops.torch_cluster`, which takes pointers where the functions take a batch."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from .._api import edge_lists
from .._ops import walk
from .._ops.indices import ptr2ind
from .._ops.matching import matching
from .._points import clouds, neighbors


def _batches(
    x: Tensor, y: Tensor, ptr_x: Tensor | None, ptr_y: Tensor | None
) -> tuple[Tensor | None, Tensor | None]:
    batch_x = None if ptr_x is None else ptr2ind(ptr_x, x.size(0))
    if x is y and ptr_x is ptr_y:  # so that the search orders the points only once
        return batch_x, batch_x
    return batch_x, None if ptr_y is None else ptr2ind(ptr_y, y.size(0))


def knn(
    x: Tensor, y: Tensor, ptr_x: Tensor | None, ptr_y: Tensor | None, k: int, cosine: bool, _: int
) -> Tensor:
    return neighbors.knn(x, y, k, *_batches(x, y, ptr_x, ptr_y), cosine)


def radius(
    x: Tensor,
    y: Tensor,
    ptr_x: Tensor | None,
    ptr_y: Tensor | None,
    r: float,
    most: int,
    _: int,
    ignore_same_index: bool = False,
) -> Tensor:
    batches = _batches(x, y, ptr_x, ptr_y)
    return neighbors.radius(x, y, r, *batches, most, ignore_same_index=ignore_same_index)


def nearest(
    x: Tensor, y: Tensor, ptr_x: Tensor | None = None, ptr_y: Tensor | None = None
) -> Tensor:
    """`fastsparse.nearest`, with pointers (B + 1,) in place of the batches."""
    return neighbors.nearest(x, y, *_batches(x, y, ptr_x, ptr_y))


def fps(src: Tensor, ptr: Tensor, ratio: Tensor, random_start: bool) -> Tensor:
    return clouds.fps(src, ratio=ratio, random_start=random_start, ptr=ptr)


def walk_rows(
    rowptr: Tensor,
    col: Tensor,
    start: Tensor,
    length: int,
    p: float,
    q: float,
    wants_entries: bool = True,
) -> tuple[Tensor, Tensor]:
    num_nodes = max(rowptr.numel() - 1, 0)
    return walk.biased_walk(rowptr, col, num_nodes, start, length, p, q, False, wants_entries)


def neighbor_sampler(start: Tensor, rowptr: Tensor, count: int, factor: float) -> Tensor:
    # A size of 1 would mean the whole row, and a larger one is rounded down.
    return edge_lists.neighbor_sampler(start, rowptr, count + 0.5 if count > 0 else min(factor, 1))


_SIDES = "Tensor x, Tensor y, Tensor? ptr_x, Tensor? ptr_y"

KERNELS: dict[str, Callable[..., Any]] = {
    f"knn({_SIDES}, int k, bool cosine, int num_workers) -> Tensor": knn,
    f"radius({_SIDES}, float r, int max_num_neighbors, int num_workers,"
    " bool ignore_same_index=False) -> Tensor": radius,
    f"nearest({_SIDES}) -> Tensor": nearest,
    "fps(Tensor src, Tensor ptr, Tensor ratio, bool random_start) -> Tensor": fps,
    "grid(Tensor pos, Tensor size, Tensor? start, Tensor? end) -> Tensor": clouds.grid_cluster,
    "graclus(Tensor rowptr, Tensor col, Tensor? weight) -> Tensor": matching,
    "random_walk(Tensor rowptr, Tensor col, Tensor start, int walk_length, float p, float q)"
    " -> (Tensor, Tensor)": walk_rows,
    "neighbor_sampler(Tensor start, Tensor rowptr, int count, float factor)"
    " -> Tensor": neighbor_sampler,
}
