"""Reduces a message by an index. Whatever the reduction, its gradient is that of a sum."""

import torch
from torch import Tensor

from .._runtime.modes import is_traced
from .checks import require
from .message import Broadcast, Message
from .programs.expressions import (
    BY_EDGE,
    WHOLE,
    Node,
    add_up,
    constant,
    elementwise,
    equal,
    expand,
    join,
    load,
    part,
    tie,
    where,
)
from .programs.indices import Index
from .programs.operands import Operand

_EXACT_IN_FLOAT32 = 1 << 24
_BITS = 16


def _read(tensor: Tensor, message: Message, by: Index) -> Node:
    """A result of this module's own, which needs no copy."""
    return load(Operand(tensor, message.axis, by), message.node.width)


def _constant(message: Message, node: Node) -> Message:
    result = message.with_node(node)
    result.requires_grad = False
    return result


def counts(message: Message, by: Index) -> Tensor:
    """The number of edges in each group, in a shape that broadcasts against a result."""
    if is_traced():
        ones = _constant(message, constant(1, 1))
        ones.features, ones.axis = (), 0
        found = ones.evaluate(by, dtype=message.accumulator)
    else:
        found = by.for_kernels().counts()
    return found.view(-1, *[1] * (len(message.features) - message.axis))


def total(message: Message, by: Index) -> Tensor:
    return message.evaluate(by)


def mean(message: Message, by: Index) -> Tensor:
    sums = message.evaluate(by, dtype=message.accumulator)
    return sums.div_(counts(message, by).clamp(min=1).to(sums.dtype)).to(message.dtype)


def onto(base: Tensor, message: Message, by: Index, reduce: str, include_self: bool) -> Tensor:
    """What `scatter_reduce` gives. Only for a sum may the base need a gradient."""
    if reduce in ("amin", "amax"):
        result = _shared_extremum(base.detach(), message, by, reduce[1:], include_self)
    else:
        result = message.evaluate(by, dtype=message.accumulator)
        result = result + base if include_self else result
    count = counts(message, by)  # which the sort above has found
    if reduce == "mean":
        result = result / (count + include_self).clamp(min=1)
    return result.to(base.dtype).where(count > 0, base)


def _shared_extremum(
    base: Tensor, message: Message, by: Index, reduce: str, include_self: bool
) -> Tensor:
    """torch's rule: NaN spreads, and ties share the gradient. The base is always among the ties."""
    of_edges = best = message.evaluate(by, reduce, message.accumulator)
    if include_self:
        best = torch.maximum(best, base) if reduce == "max" else torch.minimum(best, base)
    if not message.requires_grad:
        return best
    extremum = _read(of_edges, message, by)
    if message.has_products:
        is_tie = _kept_as_bits(message, equal(message.node, extremum))
    else:
        is_tie = tie(message.node, extremum, reduce)
    ties = _constant(message, is_tie).evaluate(by, dtype=best.dtype).add_(base == best)
    shares = ties.reciprocal_()
    if include_self:
        shares = shares.masked_fill_(of_edges != best, 0).masked_fill_(best.isnan(), torch.inf)
    weighted = message.node * (is_tie * _read(shares, message, by))
    return message.with_node(weighted).evaluate(by, dtype=best.dtype, known=best)


def _kept_as_bits(message: Message, mask: Node) -> Node:
    """Stores a mask in the digits of floating numbers, and gives the expression that reads it.

    The gradient's program may group or round products otherwise, and so could not find it again.
    """
    num_words = -(-mask.width // _BITS)
    spare = num_words * _BITS - mask.width
    powers = 2 ** torch.arange(_BITS, device=message.device).repeat(num_words).to(
        message.accumulator
    )
    up, down = (load(Operand(each, None, WHOLE), len(each)) for each in (powers, 0.5 / powers))
    padded = join(mask, constant(0, spare), 1) if spare > 0 else mask
    words = _constant(message, add_up(padded * up, _BITS, 1))
    words.features, words.axis = (num_words,), 0
    stored = load(Operand(words.evaluate(dtype=message.accumulator), 0, BY_EDGE), num_words)
    shifted = expand(stored, _BITS, 1) * down
    bits = elementwise("less_equal", 0.5, shifted - elementwise("floor", shifted))
    return part(bits, bits.width, mask.width, 0)


def first_extremum(reduce: str, message: Message, by: Index) -> tuple[Tensor, Tensor]:
    """torch_scatter's rule: NaN is skipped beside numbers, and the first tie takes the gradient.

    An empty group gives 0 and the number of edges.
    """
    num_edges, wide, value = message.num_edges, message.accumulator, message.node
    is_countable = not is_traced() and 2 * num_edges <= _EXACT_IN_FLOAT32
    require(message.float64 or is_countable, "the edges cannot be numbered in float32")
    is_number = equal(value, value)
    numbers = where(is_number, value, -torch.inf if reduce == "max" else torch.inf)
    best = message.with_node(numbers).evaluate(by, reduce, wide)
    edges = torch.arange(num_edges, dtype=wide, device=message.device)
    trailing = [1] * (len(message.features) - message.axis)
    operands = message, edges.view(-1, *trailing), edges.new_full([1] * message.rank, num_edges)
    edge, offset = Broadcast(*operands).nodes()[1:]
    # Edges that miss come after those that tie, and so are first only in a group of NaN.
    ranks = where(equal(numbers, _read(best, message, by)) * is_number, edge, edge + offset)
    first = message.with_node(ranks).evaluate(by, "min", wide)
    is_empty, is_nan = first == torch.inf, first >= num_edges
    first = first.where(~is_nan, first - num_edges).masked_fill_(is_empty, num_edges)
    chosen = where(equal(edge, _read(first, message, by)), value, 0)
    best = best.masked_fill_(is_nan, torch.nan).masked_fill_(is_empty, 0).to(message.dtype)
    return message.with_node(chosen).evaluate(by, known=best), first.long()
