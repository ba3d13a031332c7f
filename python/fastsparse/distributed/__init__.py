"""Sparse matrices whose rows are spread over the ranks of a torch.distributed group."""

from ._sharded import ShardedSparseTensor
from ._split import RowSplit, split_rows

__all__ = ["RowSplit", "ShardedSparseTensor", "split_rows"]
