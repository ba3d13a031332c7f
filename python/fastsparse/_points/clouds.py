"""Thins out clouds of points: by farthest point sampling, or by the cells of a grid."""

# Annotations are not postponed here, as TorchScript could then not read the unions.
import torch
from torch import Tensor

from .._ops import points, subsets
from .._ops.indices import ptr2ind
from .._ops.walk import draw_seed
from .._runtime.arguments import batch_vector, constant, integer, require_tensor
from .arguments import as_points


def _as_ratio(ratio: Tensor | float | None) -> Tensor:
    if isinstance(ratio, Tensor):
        return ratio.detach()
    share = 0.5 if ratio is None else constant(ratio, "ratio")
    return torch.full([1], share, dtype=torch.float64, device="cpu")


def fps(
    src: Tensor,
    batch: Tensor | None = None,
    ratio: Tensor | float | None = None,
    random_start: bool = True,
    batch_size: int | None = None,
    ptr: Tensor | list[int] | None = None,
    num_points: int | None = None,
) -> Tensor:
    """Farthest point sampling of each example of src (N, D). Returns rows in the order of choice.

    An example of n points gives `ceil(n * ratio)` distinct rows, or `min(n, num_points)`. `ratio`
    is 0.5 by default, and may hold a number for each example; k / n gives k, however it was
    rounded. A ratio above 1 takes every row, and then repeats the example's first. Pointers `ptr`
    (B + 1,) may stand for the ascending batch (N,). Without `random_start`, an example starts at
    its first point.

    >>> fps(torch.tensor([[0.0], [1.0], [4.0], [9.0]]), num_points=3, random_start=False)
    tensor([0, 3, 2])
    """
    src = as_points(src, "src")
    batch = batch_vector(batch, "batch")
    if ptr is not None:
        pointers = ptr if isinstance(ptr, Tensor) else torch.tensor(ptr)
        batch, batch_size = ptr2ind(pointers.to(src.device), src.size(0)), pointers.numel() - 1
    if batch_size is not None:
        batch_size = integer(batch_size, "batch_size")
    seed = draw_seed(src) if random_start else None
    if num_points is None:
        return subsets.fps(src, batch, batch_size, _as_ratio(ratio), 0, seed)
    count = integer(num_points, "num_points")
    if ratio is not None or count < 0:
        raise ValueError("num_points must be at least 0, and cannot stand beside ratio")
    return subsets.fps(src, batch, batch_size, None, count, seed)


def _per_axis(numbers: Tensor, name: str, pos: Tensor) -> Tensor:
    require_tensor(numbers, name)
    return numbers.detach().to(pos.dtype)


def grid_cluster(
    pos: Tensor, size: Tensor, start: Tensor | None = None, end: Tensor | None = None
) -> Tensor:
    """The number of the grid cell that holds each row of pos (N, D), as (N,).

    size (D,) gives a cell's sides. The cells run from start (D,) to the one that holds end (D,),
    which default to the bounds of the points. Axis 0 varies fastest. A point less than one cell
    below start joins the first, and any other point in no cell is refused.

    >>> grid_cluster(torch.tensor([[0.0, 0.0], [7.0, 1.0], [1.0, 6.0]]), torch.tensor([5.0, 5.0]))
    tensor([0, 1, 2])
    """
    pos = as_points(pos, "pos")
    size = _per_axis(size, "size", pos)
    if pos.size(0) == 0:
        return points.grid_cells(pos, size, size, size)
    # torch reduces a few columns slowly, and a few rows quickly.
    columns = pos.t().contiguous() if start is None or end is None else pos
    start = columns.amin(1) if start is None else _per_axis(start, "start", pos)
    end = columns.amax(1) if end is None else _per_axis(end, "end", pos)
    return points.grid_cells(pos, size, start, end)
