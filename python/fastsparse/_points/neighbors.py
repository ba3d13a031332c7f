"""Exact neighbour search. Of two points at one distance, that with the lower index is the nearer.

`num_workers` and `batch_size` are torch_cluster's, and change nothing.
"""

from __future__ import annotations

from torch import Tensor

from .._ops import points
from .._runtime.arguments import detached, integer
from .arguments import as_point_pair, as_points, directions, has_centres_first, neighbor_cap


def knn(
    x: Tensor,
    y: Tensor,
    k: int,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """For each row of y (M, D), the k nearest rows of x (N, D) in the same example.

    The result is (2, E), with indices into y above indices into x. Queries ascend, and their
    neighbours go from near to far. batch_x (N,) and batch_y (M,) ascend, and are given together.
    batch_size is not needed.

    >>> knn(torch.tensor([[0.0], [1.0], [3.0]]), torch.tensor([[2.5]]), 2)
    tensor([[0, 0],
            [2, 1]])
    """
    x, y = as_point_pair(x, y)
    if cosine:
        x, y = directions(x), directions(y)
    return points.neighbors(x, y, batch_x, batch_y, integer(k, "k"), None, False, False, True)[0]


def knn_graph(
    x: Tensor,
    k: int,
    batch: Tensor | None = None,
    loop: bool = False,
    flow: str = "source_to_target",
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """The edge_index (2, E) that joins each row of x (N, D) to its k nearest, as in `knn`.

    With the default flow, neighbours are in row 0. With `loop`, a point may be among its own k.
    """
    x = directions(as_points(x, "x")) if cosine else as_points(x, "x")
    k, centres_first = integer(k, "k"), has_centres_first(flow)
    return points.neighbors(x, None, batch, None, k, None, not loop, False, centres_first)[0]


def radius(
    x: Tensor,
    y: Tensor,
    r: float,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    max_num_neighbors: int | None = 32,
    num_workers: int = 1,
    batch_size: int | None = None,
    ignore_same_index: bool = False,
) -> Tensor:
    """For each row of y (M, D), the rows of x (N, D) in the same example that are nearer than r.

    The result is (2, E), with indices into y above indices into x, sorted by both. Of more than
    `max_num_neighbors` the nearest are kept; None or a negative number keeps all.
    `ignore_same_index` leaves out the pairs (i, i).

    >>> radius(torch.tensor([[0.0], [1.0], [3.0]]), torch.tensor([[2.5]]), 2.0)
    tensor([[0, 0],
            [1, 2]])
    """
    x, y = as_point_pair(x, y)
    most, r = neighbor_cap(max_num_neighbors), detached(r, "r")
    return points.neighbors(x, y, batch_x, batch_y, most, r, ignore_same_index, True, True)[0]


def radius_graph(
    x: Tensor,
    r: float,
    batch: Tensor | None = None,
    loop: bool = False,
    max_num_neighbors: int | None = 32,
    flow: str = "source_to_target",
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """The edge_index (2, E) that joins each row of x (N, D) to those nearer than r, as in `radius`.

    With the default flow, neighbours are in row 0. A graph that reaches the cap may be asymmetric.
    """
    x, most, r = as_points(x, "x"), neighbor_cap(max_num_neighbors), detached(r, "r")
    centres_first = has_centres_first(flow)
    return points.neighbors(x, None, batch, None, most, r, not loop, True, centres_first)[0]


def nearest(
    x: Tensor, y: Tensor, batch_x: Tensor | None = None, batch_y: Tensor | None = None
) -> Tensor:
    """For each row of x (N, D), the nearest row of y (M, D) in the same example, as (N,)."""
    x, y = as_point_pair(x, y)
    return points.nearest(x, y, batch_x, batch_y)
