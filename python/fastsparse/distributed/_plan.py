"""What setup finds out: which entries a rank can multiply alone, and which rows it must trade."""

import itertools
import operator
from dataclasses import dataclass

import torch
import torch.distributed as dist
from torch import Tensor

from ..tensor import SparseTensor
from ._agreement import Group, failing_together, from_every_rank, require_same
from ._exchange import Exchange


@dataclass(frozen=True)
class Part:
    """Some entries of a block. It holds no values, since those may change between products."""

    pattern: SparseTensor
    entries: Tensor

    def with_values(self, value: Tensor | None) -> SparseTensor:
        if value is None:
            return self.pattern
        return self.pattern.set_value(value.index_select(0, self.entries), "coo")


@dataclass(frozen=True)
class ExchangePlan:
    row_bounds: list[int]
    col_bounds: list[int]  # of the rows of x
    local: Part  # its columns are this rank's rows of x
    remote: Part  # its rows are `boundary`, and its columns the rows that are received
    boundary: Tensor
    outgoing: SparseTensor  # picks the rows to send; unlike indexing, its gradient is repeatable
    send_counts: list[int]
    receive_counts: list[int]


def _pattern(row: Tensor, col: Tensor, num_rows: int, num_cols: int) -> SparseTensor:
    return SparseTensor(row, None, col, None, (num_rows, num_cols), True, True)


def describe_values(value: Tensor | None) -> str:
    return (
        "no values" if value is None else f"{value.dtype} values of shape {['E', *value.shape[1:]]}"
    )


def _checked_sizes(block: SparseTensor, x_rows: int | None) -> tuple[int, int]:
    if not isinstance(block, SparseTensor):
        raise TypeError(f"block must be a SparseTensor, not {type(block).__name__}")
    # Constructing it again checks indices that were trusted, or edited since.
    rowptr, col, _ = block.csr()
    SparseTensor(rowptr=rowptr, col=col, sparse_sizes=block.sparse_sizes(), is_sorted=True)
    x_rows = block.size(0) if x_rows is None else operator.index(x_rows)
    if x_rows < 0:
        raise ValueError(f"x_rows is {x_rows}, but it cannot be negative")
    return block.size(0), x_rows


def _agree_on_bounds(block: SparseTensor, x_rows: int | None, group: Group) -> list[list[int]]:
    with failing_together(group):
        sizes = _checked_sizes(block, x_rows)
    description = f"{block.size(1)} columns and {describe_values(block.storage.value())}"
    all_sizes, descriptions = zip(*from_every_rank((sizes, description), group), strict=True)
    require_same("the matrix", descriptions)
    row_counts, x_counts = zip(*all_sizes, strict=True)
    if sum(x_counts) != block.size(1):
        raise ValueError(
            f"the matrix has {block.size(1)} columns, but the ranks hold {list(x_counts)} rows of "
            f"x, {sum(x_counts)} in all; give x_rows if the matrix is not square"
        )
    return [[0, *itertools.accumulate(counts)] for counts in (row_counts, x_counts)]


def make_plan(block: SparseTensor, x_rows: int | None, group: Group) -> ExchangePlan:
    rank, num_ranks = dist.get_rank(group), dist.get_world_size(group)
    if rank < 0:
        raise ValueError("this process is not a member of the group")
    row_bounds, col_bounds = _agree_on_bounds(block, x_rows, group)
    first, last = col_bounds[rank : rank + 2]
    rowptr, col, _ = block.csr()
    row = torch.repeat_interleave(rowptr.diff(), output_size=block.nnz())
    is_local = (first <= col.long()) & (col.long() < last)
    near, far = is_local.nonzero().squeeze(1), (~is_local).nonzero().squeeze(1)
    needed, far_col = col[far].long().unique(return_inverse=True)
    boundary, far_row = row[far].long().unique_consecutive(return_inverse=True)

    receive_counts = torch.searchsorted(needed, needed.new_tensor(col_bounds)).diff()
    one_each = [1] * num_ranks
    send_counts = Exchange(one_each, one_each, group).run(receive_counts)
    wanted = Exchange(receive_counts.tolist(), send_counts.tolist(), group).run(needed) - first
    slots = torch.arange(wanted.numel(), device=wanted.device)
    return ExchangePlan(
        row_bounds,
        col_bounds,
        Part(_pattern(row[near], col[near] - first, block.size(0), last - first), near),
        Part(_pattern(far_row, far_col, boundary.numel(), needed.numel()), far),
        boundary,
        _pattern(slots, wanted, wanted.numel(), last - first),
        send_counts.tolist(),
        receive_counts.tolist(),
    )
