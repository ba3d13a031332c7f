"""The sharded matrix and its product."""

from __future__ import annotations

import contextlib
import copy
import math

import torch
import torch.distributed as dist
from torch import Tensor

from .._sparse.matrix import Matrix
from .._sparse.properties import same_pattern
from .._sparse.values import lossless_dtype
from ..tensor import SparseTensor
from ._agreement import Group, all_agree, failing_together, from_every_rank, require_same
from ._exchange import Exchange
from ._plan import describe_values, make_plan


class ShardedSparseTensor:
    """A sparse matrix of which each rank holds one block of consecutive rows, in rank order.

    `block` numbers its rows from 0 and its columns as the whole matrix does. The rank also holds
    `x_rows` consecutive rows of each dense operand, by default as many as `block` has.

    The constructor, products, their backward passes and `gcn_norm` are collective: all ranks of
    `group` make the same calls in the same order. With `check_operands`, each product first makes
    sure that the ranks agree on it, which costs a small message and, on a GPU, a wait.

    `adj @ x` is `matmul`. Gradients of any order reach `x` and the values. `torch.compile` breaks
    its graph at a product, and forward mode and `torch.func` are not supported. A block may be
    empty.

    - If one rank has a bad index at setup, or the ranks disagree on shapes, every rank raises the
      same error, which names the rank. The group stays usable.
    - The same holds with `check_operands` if one rank's `x` has the wrong shape, dtype or
      `requires_grad`. Without it, only each rank's own checks are left.
    - If the block's indices are edited after setup, products and `gcn_norm` raise `ValueError`.
    - If a rank dies or stalls, the others raise torch's `RuntimeError` within the group's
      `timeout`.
    """

    def __init__(
        self,
        block: SparseTensor,
        *,
        x_rows: int | None = None,
        group: Group = None,
        check_operands: bool = True,
    ) -> None:
        self._plan = make_plan(block, x_rows, group)
        self._block, self._group, self._check_operands = block, group, check_operands
        self._rank = dist.get_rank(group)
        self._planned_for = Matrix(block.storage._plan, None)

    @classmethod
    def from_edge_index(
        cls,
        edge_index: Tensor,
        edge_attr: Tensor | None = None,
        *,
        sparse_sizes: tuple[int, int],
        x_rows: int | None = None,
        group: Group = None,
        check_operands: bool = True,
    ) -> ShardedSparseTensor:
        """Builds the block too, so that a bad index on one rank raises on all of them."""
        with failing_together(group):
            block = SparseTensor.from_edge_index(edge_index, edge_attr, sparse_sizes)
        return cls(block, x_rows=x_rows, group=group, check_operands=check_operands)

    def block(self) -> SparseTensor:
        """This rank's rows."""
        return self._block

    def sparse_sizes(self) -> tuple[int, int]:
        """The size of the whole matrix."""
        return self._plan.row_bounds[-1], self._plan.col_bounds[-1]

    def row_range(self) -> range:
        """The rows of the matrix, and of each product, that this rank holds."""
        return range(*self._plan.row_bounds[self._rank : self._rank + 2])

    def x_range(self) -> range:
        """The rows of x that this rank holds."""
        return range(*self._plan.col_bounds[self._rank : self._rank + 2])

    def send_counts(self) -> list[int]:
        """How many rows of x a product sends to each rank."""
        return list(self._plan.send_counts)

    def receive_counts(self) -> list[int]:
        """How many rows of x a product receives from each rank."""
        return list(self._plan.receive_counts)

    def set_value(self, value: Tensor | None, layout: str = "coo") -> ShardedSparseTensor:
        """Other values, in the order of `block().coo()`. It shares the setup, and sends nothing."""
        out = copy.copy(self)
        out._block = self._block.set_value(value, layout)
        return out

    @torch.compiler.disable
    def matmul(self, x: Tensor, reduce: str = "sum") -> Tensor:
        """This rank's rows of the product, (..., rows, F), given its rows of x, (..., x_rows, F).

        `reduce` is 'sum' or 'mean'.
        """
        self._agree_on_product(x, reduce)
        plan, value, axis = self._plan, self._block.storage.value(), self._node_axis(x)
        if value is not None:
            x = x.to(lossless_dtype(x, value))
        exchange = self._exchange()
        ticket = exchange.start(self._outgoing(x.movedim(axis, 0)))
        out = plan.local.with_values(value) @ _widened(x)
        received = exchange.finish(ticket).movedim(0, axis)
        # Also when nothing was received: the backward pass has to reach the exchange on every rank.
        out.index_add_(axis, plan.boundary, plan.remote.with_values(value) @ _widened(received))
        if reduce == "mean":
            counts = self._block.storage.rowcount().clamp(min=1)
            counts = counts.view(-1, *[1] * (x.dim() - axis - 1))
            out = out.div(counts, rounding_mode=None if x.is_floating_point() else "trunc")
        return out.to(x.dtype) if _is_half(x) or not x.is_floating_point() else out

    def __matmul__(self, x: Tensor) -> Tensor:
        return self.matmul(x)

    def gcn_norm(
        self, improved: bool = False, add_self_loops: bool = True, dtype: torch.dtype | None = None
    ) -> ShardedSparseTensor:
        """`fastsparse.gcn_norm` of the whole matrix."""
        value = self._block.storage.value()
        with failing_together(self._group):
            self._require_planned_entries()
            if self._plan.row_bounds != self._plan.col_bounds:
                raise ValueError("gcn_norm needs a square matrix whose rows are split as x's are")
            if value is not None and value.dim() != 1:
                raise ValueError(
                    f"gcn_norm needs one value per entry, not {describe_values(value)}"
                )
        options = f"{improved=}, {add_self_loops=} and {describe_values(value)} {_tracking(value)}"
        require_same("gcn_norm", from_every_rank(options, self._group))
        if value is None:
            value = torch.ones(self._block.nnz(), dtype=torch.float32, device=self._block.device())
        dtype = dtype or (value.dtype if value.is_floating_point() else torch.float32)
        # A hub's degree does not fit in half precision.
        out = self.set_value(value.to(torch.promote_types(dtype, torch.float32)))
        if add_self_loops:
            block = out._block.fill_diag(2.0 if improved else 1.0, self.row_range().start)
            out = ShardedSparseTensor(block, group=self._group, check_operands=self._check_operands)
        degree = out._block.sum(1)
        is_isolated = degree == 0
        scale = degree.masked_fill(is_isolated, 1).rsqrt().masked_fill(is_isolated, 0)
        weights = out._block.mul(scale.unsqueeze(1)).storage.value()
        assert weights is not None
        return out.set_value((out._at_columns(scale) * weights).to(dtype))

    def _at_columns(self, vector: Tensor) -> Tensor:
        """For each entry, the element of a sharded vector that its column names."""
        received = self._exchange().run(self._outgoing(vector))
        out = vector.new_empty(self._block.nnz())
        for part, source in (self._plan.local, vector), (self._plan.remote, received):
            out[part.entries] = source[part.pattern.storage._plan.col]
        return out

    def _exchange(self) -> Exchange:
        return Exchange(self._plan.send_counts, self._plan.receive_counts, self._group)

    def _outgoing(self, x: Tensor) -> Tensor:
        rows = self._plan.outgoing @ x.reshape(x.size(0), math.prod(x.shape[1:]))
        return rows.view(rows.size(0), *x.shape[1:])

    def _node_axis(self, x: Tensor) -> int:
        return 0 if self._block.dim() > 2 else max(x.dim() - 2, 0)

    def _require_planned_entries(self) -> None:
        plan = self._block.storage._plan
        if plan is self._planned_for.plan:
            return
        if not same_pattern(Matrix(plan, None), self._planned_for):
            raise ValueError(
                "the block's entries have changed since this ShardedSparseTensor was built, and "
                "only its values may; build a new one"
            )
        self._planned_for = Matrix(plan, None)

    def _describe_product(self, x: Tensor, reduce: str) -> str:
        """Raises unless this rank can do its share. Returns what must be the same on all."""
        if reduce not in ("sum", "add", "mean"):
            raise ValueError(f"reduce is '{reduce}', but across ranks it must be 'sum' or 'mean'")
        if not isinstance(x, Tensor):
            raise TypeError("a ShardedSparseTensor can only be multiplied by a Tensor")
        self._require_planned_entries()
        if x.device != self._block.device():
            raise ValueError(f"x is on {x.device}, but the matrix is on {self._block.device()}")
        axis, num_rows = self._node_axis(x), len(self.x_range())
        if x.dim() == 0 or x.size(axis) != num_rows:
            raise ValueError(
                f"x has shape {list(x.shape)}, but this rank holds {num_rows} rows of x"
            )
        shape = ", ".join("N" if dim == axis else str(size) for dim, size in enumerate(x.shape))
        values = describe_values(self._block.storage.value())
        return f"a {reduce} of {values} times {x.dtype} x of shape [{shape}] {_tracking(x)}"

    def _agree_on_product(self, x: Tensor, reduce: str) -> None:
        if not self._check_operands:
            self._describe_product(x, reduce)
            return
        description = None
        with contextlib.suppress(TypeError, ValueError):
            description = self._describe_product(x, reduce)
        if not all_agree(description, self._block.device(), self._group):
            with failing_together(self._group):
                description = self._describe_product(x, reduce)
            require_same("the product", from_every_rank(description, self._group))

    def __repr__(self) -> str:
        return (
            f"ShardedSparseTensor(size={self.sparse_sizes()}, rank={self._rank}, "
            f"rows={self.row_range()}, nnz={self._block.nnz()})"
        )


def _tracking(tensor: Tensor | None) -> str:
    """A rank that skipped an exchange in the backward pass would leave the others waiting."""
    is_tracked = tensor is not None and tensor.requires_grad and torch.is_grad_enabled()
    return "with a gradient" if is_tracked else "without a gradient"


def _is_half(x: Tensor) -> bool:
    return x.dtype in (torch.float16, torch.bfloat16)


def _widened(x: Tensor) -> Tensor:
    """Rows travel in their own type, but the two partial sums are rounded only once."""
    return x.to(torch.promote_types(x.dtype, torch.float32 if _is_half(x) else torch.int64))
