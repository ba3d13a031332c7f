"""Sparse matrices whose rows are spread over the ranks of a torch.distributed group.

These names are in `fastsparse.distributed`. They are tested with Gloo on 2 and 4 processes of one
machine. They use only collectives that NCCL has too, but have never run with NCCL, on a GPU, or
across machines. For NCCL, call `torch.cuda.set_device` and move the block to that device first.

Delete a `DistributedDataParallel` model before `destroy_process_group()`. Otherwise torch frees a
Gloo group while it holds the interpreter lock, and a rank can hang at exit.

Cost of a sharded product
-------------------------

A product starts one `all_to_all` of just the needed rows of `x`, multiplies the entries whose
columns are local while those travel, and then adds the rest. The backward pass does the reverse.
Setup sorts a rank's remote columns and exchanges their numbers once, and keeps about three times
the memory of the block's indices.

Take P ranks, N nodes, and rows of B bytes. A rank's *halo* is the H rows of `x` that it needs from
others. It receives H B bytes, in about (P - 1) a + H B / b for a latency a and a bandwidth b. It
holds N/P + H rows, and a copy of those that it sends. An `all_gather` would receive N - N/P rows,
which H never exceeds, and hold all N.

- In a planar graph that is well split, such as roads, H grows as sqrt(N/P).
- In a graph of mean degree d without locality, H is (N - N/P)(1 - exp(-d/P)). That is nearly all
  rows while P < d, and then a share of about d/P.

In both, the halo shrinks more slowly than a rank's entries, so the exchange dominates in the end. A
small graph whose hubs touch every rank needs more memory when it is sharded.
"""

from ._sharded import ShardedSparseTensor
from ._split import RowSplit, split_rows

__all__ = ["RowSplit", "ShardedSparseTensor", "split_rows"]
