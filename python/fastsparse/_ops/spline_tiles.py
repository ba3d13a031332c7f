"""Brings the edges that use the same matrix together, so that one `bmm` multiplies them all.

A term is an edge with one column of its `weight_index`. The terms are sorted by matrix and dealt
into tiles of equal height, each for one matrix. The number of tiles is a bound that follows from
the shapes, so nothing waits for a GPU. Slots that get no term hold zeros.
"""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from .gather import scatter_sum, take
from .indices import ptr2ind
from .sort import group_index
from .spmm import sddmm, spmm_sum

# The elements of a block's tiles. A CPU keeps them in its cache; a GPU needs long launches.
_CPU_BLOCK_ELEMENTS = 1 << 21
_GPU_BLOCK_ELEMENTS = 1 << 26
# Each block copies every matrix that it uses, which has to be a small part of its work.
_LEAST_BLOCK_PER_WEIGHT = 8
_HEIGHT_MULTIPLE = 8


def _ceil_div(a: int, b: int) -> int:
    return -(-a // b)


class Tiles:
    """The terms of one block of edges, as `count` tiles of `height` slots."""

    def __init__(self, weight_index: Tensor, num_matrices: int, height: int) -> None:
        num_terms, support = weight_index.numel(), weight_index.size(1)
        device = weight_index.device
        self.height = height
        self.count = (num_terms + min(num_matrices, num_terms) * (height - 1)) // height

        term_ptr, self._order = group_index(weight_index.reshape(-1), num_matrices)
        tiles_per_matrix = (term_ptr.diff() + (height - 1)) // height
        self._tile_ptr = torch.nn.functional.pad(tiles_per_matrix.cumsum(0), (1, 0))
        self._tile_ptr[-1:].fill_(self.count)  # spare tiles go to the last matrix
        self._matrix = ptr2ind(self._tile_ptr, self.count)

        # Slots are the rows of a sparse matrix, with one sorted term or none in each.
        padding_before = take(self._tile_ptr * height - term_ptr, self._matrix).unsqueeze(1)
        end = take(term_ptr[1:], self._matrix).unsqueeze(1)
        self._slot_ptr = torch.arange(self.count * height + 1, device=device)
        self._slot_ptr[:-1].view(self.count, height).sub_(padding_before).clamp_(max=end)
        self._slot_ptr[-1:].fill_(num_terms)
        self._edge = self._order.div(support, rounding_mode="trunc")
        self._edge_ptr = torch.arange(0, num_terms + 1, support, device=device)

    def matrices(self, weight: Tensor) -> Tensor:
        """(K, I, O) to each tile's matrix, (count, I, O)."""
        return take(weight, self._matrix)

    def sum_by_matrix(self, per_tile: Tensor) -> Tensor:
        """(count, I, O) to (K, I, O)."""
        return scatter_sum(per_tile, 0, self._tile_ptr.numel() - 1, None, self._tile_ptr, None)

    def spread(self, per_edge: Tensor, basis: Tensor | None = None) -> Tensor:
        """(E, F) to (count, height, F): each term's row, times its basis value if that is given."""
        value = None if basis is None else take(basis.reshape(-1), self._order)
        rows = spmm_sum(self._slot_ptr, self._edge, value, per_edge, None)
        return rows.view(self.count, self.height, -1)

    def sum_by_edge(self, per_slot: Tensor, basis: Tensor) -> Tensor:
        """(count, height, F) to (E, F): the adjoint of `spread`."""
        rows = per_slot.flatten(0, 1)
        return spmm_sum(self._edge_ptr, self._slots(), basis.reshape(-1), rows, None)

    def dot_by_term(self, per_slot: Tensor, per_edge: Tensor) -> Tensor:
        """(count, height, F) and (E, F) to (E, S): each term's row times its edge's row."""
        dots = sddmm(self._edge_ptr, self._slots(), per_edge, per_slot.flatten(0, 1), False, None)
        return dots.view(per_edge.size(0), -1)

    def _slots(self) -> Tensor:
        """The slot of each term, in the order of `weight_index`."""
        of_sorted_terms = ptr2ind(self._slot_ptr, self._order.numel())
        return torch.zeros_like(of_sorted_terms).scatter_(0, self._order, of_sorted_terms)


def blocks(
    weight_index: Tensor, num_matrices: int, num_in: int, num_out: int
) -> Iterator[tuple[slice, Tiles]]:
    """Runs of edges with their tiles, whose size does not grow with the number of edges."""
    num_edges, support = weight_index.shape
    elements = max(
        _CPU_BLOCK_ELEMENTS if weight_index.is_cpu else _GPU_BLOCK_ELEMENTS,
        _LEAST_BLOCK_PER_WEIGHT * num_matrices * num_in * num_out,
    )
    num_blocks = _ceil_div(num_edges * support * (num_in + num_out), elements)
    length = _ceil_div(num_edges, num_blocks)
    # Low tiles copy the matrices more often, and high ones end in more empty slots. This height
    # makes the two take equal room, and so their sum the least.
    slots_per_copy = num_in * num_out / (num_in + num_out)
    balanced = math.sqrt(length * support / num_matrices * slots_per_copy)
    height = _HEIGHT_MULTIPLE * math.ceil(balanced / _HEIGHT_MULTIPLE)
    for first in range(0, num_edges, length):
        edges = slice(first, first + length)
        yield edges, Tiles(weight_index[edges].long(), num_matrices, height)
