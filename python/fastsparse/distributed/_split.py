"""Ways to divide the rows of a matrix among ranks."""

import operator
from dataclasses import dataclass

import torch
from torch import Tensor

from ..tensor import SparseTensor


@dataclass(frozen=True)
class RowSplit:
    """Rank r gets the rows `order[bounds[r] : bounds[r + 1]]`, or without an order that range."""

    bounds: list[int]
    order: Tensor | None = None

    def rows(self, rank: int) -> Tensor:
        """The rows of the original matrix that a rank gets: `x[split.rows(rank)]` is its share."""
        first, last = self._range(rank)
        return torch.arange(first, last) if self.order is None else self.order[first:last]

    def block(self, adj: SparseTensor, rank: int) -> SparseTensor:
        """A rank's rows of `adj`, with the columns renumbered by `order` too."""
        first, last = self._range(rank)
        if self.order is None:
            # A copy, since a view would keep the whole matrix alive.
            return adj.narrow(0, first, last - first).clone()
        order = self.order.to(adj.device())
        return adj.index_select(0, order[first:last]).index_select(1, order)

    def _range(self, rank: int) -> list[int]:
        if not 0 <= rank < len(self.bounds) - 1:
            raise IndexError(f"rank is {rank}, outside the valid range [0, {len(self.bounds) - 2}]")
        return self.bounds[rank : rank + 2]


def split_rows(adj: SparseTensor, num_ranks: int, method: str = "entries") -> RowSplit:
    """Gives each rank about as many entries, and the same answer wherever it is called.

    'entries' cuts the rows in the order they have. 'metis' reorders a square matrix so that few
    entries join different ranks, and needs pymetis. The whole matrix must be on one CPU, so for a
    large graph split it once and `torch.save` each block.
    """
    if operator.index(num_ranks) < 1:
        raise ValueError(f"num_ranks is {num_ranks}, but it must be at least 1")
    if method == "metis":
        plan = adj.set_value(None, "coo")
        _, bounds, order = plan.partition(num_ranks, node_weight=adj.storage.rowcount())
        return RowSplit(bounds.tolist(), order.cpu())
    if method != "entries":
        raise ValueError(f"method is '{method}', but it must be 'entries' or 'metis'")
    rowptr = adj.storage.rowptr().long()
    shares = rowptr.new_tensor([adj.nnz() * rank // num_ranks for rank in range(num_ranks)])
    return RowSplit([*torch.searchsorted(rowptr, shares).tolist(), adj.size(0)])
