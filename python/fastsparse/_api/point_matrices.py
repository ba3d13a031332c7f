"""Neighbour graphs as matrices, with a row for each centre. A search already gives their order."""

# Annotations are not postponed here, as TorchScript could then not read the unions.
from torch import Tensor

from .._ops import points
from .._points.arguments import as_point_pair, as_points, directions, neighbor_cap
from .._points.periodic import search_in_cells
from .._runtime.arguments import detached, integer
from ..tensor import SparseTensor


def _matrix(pairs: Tensor, rowptr: Tensor, num_cols: int) -> SparseTensor:
    sizes = (rowptr.numel() - 1, num_cols)
    return SparseTensor(pairs[0], rowptr, pairs[1], None, sizes, True, True)


def _search(
    x: Tensor,
    y: Tensor | None,
    batch_x: Tensor | None,
    batch_y: Tensor | None,
    most: int,
    r: float | None,
    cosine: bool,
) -> SparseTensor:
    if y is None:
        x = as_points(x, "x")
    else:
        x, y = as_point_pair(x, y)
        y = directions(y) if cosine else y
    x = directions(x) if cosine else x
    pairs, rowptr = points.neighbors(x, y, batch_x, batch_y, most, r, y is None, True, True)
    return _matrix(pairs, rowptr, x.size(0))


def knn_adj(
    x: Tensor,
    y: Tensor | None,
    k: int,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    cosine: bool = False,
) -> SparseTensor:
    """The pairs of `knn` as an (M, N) matrix. With y None, the `adj_t` of `knn_graph`."""
    return _search(x, y, batch_x, batch_y, integer(k, "k"), None, cosine)


def radius_adj(
    x: Tensor,
    y: Tensor | None,
    r: float,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    max_num_neighbors: int | None = 32,
) -> SparseTensor:
    """The pairs of `radius` as an (M, N) matrix. With y None, the `adj_t` of `radius_graph`."""
    return _search(x, y, batch_x, batch_y, neighbor_cap(max_num_neighbors), detached(r, "r"), False)


def periodic_radius_adj(
    pos: Tensor,
    r: float,
    cell: Tensor,
    batch: Tensor | None = None,
    pbc: Tensor | list[bool] | None = None,
    loop: bool = False,
    max_num_neighbors: int | None = None,
) -> tuple[SparseTensor, Tensor]:
    """The (N, N) `adj_t` of `periodic_radius_graph`, with an entry per image, and the shifts."""
    pairs, rowptr, shifts = search_in_cells(pos, r, cell, batch, pbc, loop, max_num_neighbors, True)
    return _matrix(pairs, rowptr, pos.size(0)), shifts
