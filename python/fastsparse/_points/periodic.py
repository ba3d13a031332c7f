"""Radius graphs in periodic cells."""

# Annotations are not postponed here, as TorchScript could then not read the unions.
import torch
from torch import Tensor
from torch.nn.functional import pad

from .._ops import points
from .._runtime.arguments import detached, require_tensor
from .arguments import as_points, has_centres_first, neighbor_cap


def _flags(pbc: Tensor | list[bool] | None, cell: Tensor) -> Tensor:
    """(cells, D), for cells (cells, D, D)."""
    if pbc is None:
        return torch.ones_like(cell[:, 0], dtype=torch.bool)
    if not isinstance(pbc, Tensor):
        pbc = torch.tensor(pbc)
    is_transposed = pbc.dim() > 1 and pbc.numel() > 1 and pbc.size(-1) != cell.size(1)
    if is_transposed or pbc.numel() not in [1, cell.size(1), cell.size(0) * cell.size(1)]:
        raise ValueError(
            f"pbc has shape {list(pbc.shape)}, but there are {cell.size(0)} cells "
            f"with {cell.size(1)} axes"
        )
    flags = pbc.to(cell.device, torch.bool).reshape(-1, min(pbc.numel(), cell.size(1)))
    return flags.expand(cell.size(0), cell.size(1))


def search_in_cells(
    pos: Tensor,
    r: float,
    cell: Tensor,
    batch: Tensor | None,
    pbc: Tensor | list[bool] | None,
    loop: bool,
    max_num_neighbors: int | None,
    centres_first: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    """The pairs, the pointers to those of each centre, and the shifts."""
    pos = as_points(pos, "pos").double()
    require_tensor(cell, "cell")
    width = pos.size(1)
    if width > 3 or cell.dim() < 2 or cell.size(-1) != width or cell.numel() % (width * width) != 0:
        raise ValueError(
            f"pos has shape {list(pos.shape)} and cell {list(cell.shape)}, but they must be "
            "[N, D] and [D, D] or [examples, D, D], with D at most 3"
        )
    cell = cell.detach().double().reshape(-1, width, width)
    flags = _flags(pbc, cell)
    if width < 3:
        pos, flags = pad(pos, [0, 3 - width]), pad(flags, [0, 3 - width])
        cell = pad(cell, [0, 3 - width, 0, 3 - width])
    most, r = neighbor_cap(max_num_neighbors), detached(r, "r")
    pairs, pointers, shifts = points.periodic_neighbors(
        pos, cell, flags, batch, most, r, not loop, centres_first
    )
    return pairs, pointers, shifts[:, :width]


def periodic_radius_graph(
    pos: Tensor,
    r: float,
    cell: Tensor,
    batch: Tensor | None = None,
    pbc: Tensor | list[bool] | None = None,
    loop: bool = False,
    max_num_neighbors: int | None = None,
    flow: str = "source_to_target",
) -> tuple[Tensor, Tensor]:
    """Joins each atom of pos (N, D) to every image of an atom that is nearer than r.

    cell (D, D), or (B, D, D) for a batch, has a lattice vector in each row. pbc (D,) or (B, D) says
    which of them repeat; by default all do. Atoms may lie outside their cell, and r may exceed it.

    Returns an edge_index (2, E) as `radius_graph` does, and int32 shifts (E, D). The vector from a
    centre i to its neighbour j is `pos[j] - pos[i] + shifts @ cell`. Unless an atom has more than
    `max_num_neighbors`, each edge (j, i, shift) comes with (i, j, -shift).

    >>> periodic_radius_graph(torch.tensor([[0.1], [0.9]]), 0.5, torch.tensor([[1.0]]))
    (tensor([[1, 0],
            [0, 1]]), tensor([[-1],
            [ 1]], dtype=torch.int32))
    """
    centres_first = has_centres_first(flow)
    pairs, _, shifts = search_in_cells(
        pos, r, cell, batch, pbc, loop, max_num_neighbors, centres_first
    )
    return pairs, shifts
