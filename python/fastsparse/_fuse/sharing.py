"""Stores the result of a network where computing it in each program would cost more."""

from __future__ import annotations

from typing import TYPE_CHECKING

from . import report
from .programs.expressions import BY_EDGE, WIDE, Node, in_order

if TYPE_CHECKING:
    from .message import Message
    from .pending import Pending

# Multiply-adds for each element. From the first number on, a store is quicker than a second run.
# From the second on, that is worth memory which would otherwise follow the nodes.
_QUICKER, _MUCH_QUICKER = 32, 192
_LINEAR = "add", "sub", "neg", "slice", "expand", "product"


def store_shared(message: Message, is_stored: bool = False) -> None:
    """Before a program computes the message. `is_stored` tells that it will write it by edge."""
    held = [each for reference in message.holders if (each := reference()) is not None]
    held = [
        each for each in held if each.tensor is None and not (is_stored and each.message is message)
    ]
    # Of those that cover the most work, the narrowest, and then the earliest.
    works = {each: _work(each.message.node) for each in held}
    for pending in sorted(held, key=lambda each: (-works[each], each.message.node.width)):
        if _is_shared(pending, works[pending], is_stored and message.node.width >= WIDE):
            report.note_stored("several programs would run its network", pending.num_bytes)
            pending.store()
            break
    for pending in held:
        pending.has_been_computed = True


def _is_shared(pending: Pending, work: int, is_beside_a_store: bool) -> bool:
    node = pending.message.node
    if work < _QUICKER * node.width:
        return False
    if pending.has_been_computed:
        return is_beside_a_store or work >= _MUCH_QUICKER * node.width
    # A network that reads states of the edges mostly makes the next ones, for more than one use.
    loads = (each for each in in_order([node]) if each.op == "load")
    widths = (each.width for each in loads if each.parameters[0].by == BY_EDGE)
    return not is_beside_a_store and max(widths, default=0) >= node.width


def _work(root: Node) -> int:
    """The multiply-adds of an edge, without those that will move to the nodes."""
    work, on_edges = 0, dict[Node, int]()
    for node in in_order([root]):
        inputs = [on_edges[each] for each in node.inputs]
        if node.op == "load":
            on_edges[node] = node.width * (node.parameters[0].by == BY_EDGE)
        elif node.op in ("concat", "intermediate", "detach"):
            on_edges[node] = sum(inputs)
        else:
            on_edges[node] = node.width * (any(inputs) or node.op not in _LINEAR)
        work += inputs[0] * node.parameters[1] if node.op == "product" else 0
    return work
