"""A differentiable all_to_all in two halves, between which a rank is free to compute.

The backward pass of each half is the other half of the reverse exchange. So whatever overlaps an
exchange also overlaps its gradient, to any order.
"""

import functools
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from ._agreement import Group


class Exchange:
    """Sends `send_counts[r]` rows to each rank r, and receives `receive_counts[r]`."""

    def __init__(self, send_counts: list[int], receive_counts: list[int], group: Group) -> None:
        self._send_counts, self._receive_counts, self._group = send_counts, receive_counts, group
        self._in_flight: list[tuple[Any, Tensor]] = []

    def start(self, rows: Tensor) -> Tensor:
        """Returns an empty tensor for `finish`, which links the halves in the autograd graph."""
        return _Start.apply(rows, self)

    def finish(self, ticket: Tensor) -> Tensor:
        return _Finish.apply(ticket, self)

    def run(self, rows: Tensor) -> Tensor:
        return self.finish(self.start(rows))

    def _send(self, rows: Tensor) -> None:
        received = rows.new_empty(sum(self._receive_counts), *rows.shape[1:])
        work = dist.all_to_all_single(
            received, rows.contiguous(), self._receive_counts, self._send_counts, self._group, True
        )
        self._in_flight.append((work, received))

    def _receive(self) -> Tensor:
        work, received = self._in_flight.pop()
        work.wait()
        return received

    @functools.cached_property
    def _reverse(self) -> "Exchange":
        return Exchange(self._receive_counts, self._send_counts, self._group)


class _Start(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, exchange: Exchange) -> Tensor:
        ctx.exchange = exchange
        exchange._send(rows)
        return rows.new_empty(0)

    @staticmethod
    def backward(ctx: Any, *tickets: Tensor) -> tuple[Tensor, None]:
        return ctx.exchange._reverse.finish(*tickets), None


class _Finish(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, ticket: Tensor, exchange: Exchange) -> Tensor:
        ctx.exchange = exchange
        return exchange._receive()

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None]:
        return ctx.exchange._reverse.start(*grads), None
