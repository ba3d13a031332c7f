"""Lets several results of one message share a backward program, which recomputes it once for all.

autograd runs the node of a later result first. If an earlier one is still to run, and gives a
gradient to every operand that the later one would, then that leaves its work to it.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Collection
from typing import Any, NamedTuple

from torch import Tensor

from ..._runtime.torch_private import backward_pass_id, will_be_differentiated
from .calls import Call, joined
from .operands import Readers


class Work(NamedTuple):
    """A call, its saved operands, and the gradients of its results."""

    call: Call
    tensors: list[Any]
    grads: list[Tensor | None]

    def joined_by(self, other: Work) -> Work:
        call, numbers = joined(self.call, other.call)
        tensors = self.tensors + [None] * (len(call.operands) - len(self.tensors))
        for at, tensor in zip(numbers, other.tensors, strict=True):
            if tensors[at] is None or (tensor is not None and tensor.requires_grad):
                tensors[at] = tensor
        return Work(call, tensors, self.grads + other.grads)


class SharedBackward:
    """Belongs to a node of the autograd graph, as its attribute `sharing`."""

    def __init__(self) -> None:
        self._operands: Collection[Readers] = ()
        self._earlier: list[weakref.ref[Any]] = []
        # Both are by backward pass, as several may run through one graph.
        self._left: dict[int, list[Work]] = {}
        self._begun: set[int] = set()

    def open(self, node: Any, operands: Collection[Readers]) -> None:
        """Makes the node known to later ones. It gives a gradient to these operands."""
        self._operands = set(operands)
        self._earlier = list({id(own): own for each in operands for own in each.nodes}.values())
        for each in operands:
            each.nodes.append(weakref.ref(node))

    def begin(self) -> list[Work]:
        """What later nodes have left to this one. From now on they cannot."""
        self._begun.add(backward_pass_id())
        return self._left.pop(backward_pass_id(), [])

    def leave(self, works: list[Work], wanted: Collection[Readers]) -> bool:
        """Returns whether an earlier node has taken them."""
        pass_id = backward_pass_id()
        for node in (reference() for reference in self._earlier if pass_id >= 0):
            if node is not None and node.sharing._takes(pass_id, wanted):
                if will_be_differentiated(node):
                    node.sharing._left.setdefault(pass_id, []).extend(map(_with_own_grads, works))
                    return True
        return False

    def _takes(self, pass_id: int, wanted: Collection[Readers]) -> bool:
        return pass_id not in self._begun and all(each in self._operands for each in wanted)


def _with_own_grads(work: Work) -> Work:
    """A hook may edit a gradient that it shares with the work, before that is done."""
    return work._replace(grads=[None if grad is None else grad.clone() for grad in work.grads])


def joint(works: list[Work]) -> Work:
    return functools.reduce(Work.joined_by, works)
