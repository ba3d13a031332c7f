"""Checks that fail on every rank or on none, so that no rank is left waiting for another."""

import contextlib
import hashlib
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from .._runtime.errors import IndexRangeError

Group = dist.ProcessGroup | None
_Item = TypeVar("_Item")

_SHARED_ERRORS = {IndexError: IndexRangeError, TypeError: TypeError, ValueError: ValueError}


def from_every_rank(item: _Item, group: Group) -> list[_Item]:
    items: list[Any] = [None] * dist.get_world_size(group)
    dist.all_gather_object(items, item, group)
    return items


@contextlib.contextmanager
def failing_together(group: Group) -> Iterator[None]:
    """Raises on every rank what the body, which must not communicate, raises on any."""
    error, report = None, None
    try:
        yield
    except Exception as caught:
        kinds = (shared for kind, shared in _SHARED_ERRORS.items() if isinstance(caught, kind))
        error, report = caught, (next(kinds, RuntimeError), str(caught))
    for rank, found in enumerate(from_every_rank(report, group)):
        if found is not None:
            raise found[0](f"on rank {rank}: {found[1]}") from error


def require_same(subject: str, descriptions: Sequence[str]) -> None:
    for rank, description in enumerate(descriptions):
        if description != descriptions[0]:
            raise ValueError(
                f"the ranks disagree on {subject}: rank 0 has {descriptions[0]}, "
                f"but rank {rank} has {description}"
            )


def all_agree(description: str | None, device: torch.device, group: Group) -> bool:
    """Whether every rank gave the same text and none gave None, in one message of 16 bytes."""
    digest = -1
    if description is not None:
        digest = int.from_bytes(hashlib.sha256(description.encode()).digest()[:7], "little")
    extremes = torch.tensor([digest, -digest], device=device)
    dist.all_reduce(extremes, dist.ReduceOp.MAX, group)
    return digest >= 0 and extremes.tolist() == [digest, -digest]
