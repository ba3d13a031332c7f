"""Attention, forward plus backward, beside the gather, softmax and scatter that it fuses."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

import fastsparse

from .cases import OURS, Case
from .graphs import Graph
from .timing import Run

_HEADS = 4
_WIDTH = 16
# The peer holds several tensors of entries x heads x width at once.
_MOST_GATHERED_ELEMENTS = 1 << 29


def _unfused(graph: Graph, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    row, col = graph.row, graph.col
    q, k = q.index_select(0, row), k.index_select(0, col)
    scores = functional.leaky_relu(q + k, 0.2) if q.dim() == 2 else (q * k).sum(2) / _WIDTH**0.5
    zeros = v.new_zeros(graph.nodes, _HEADS)
    index = row[:, None].expand_as(scores)
    maxima = zeros.scatter_reduce(0, index, scores.detach(), "amax", include_self=False)
    powers = (scores - maxima.index_select(0, row)).exp()
    weights = powers / zeros.index_add(0, row, powers).index_select(0, row)
    return torch.zeros_like(v).index_add_(0, row, weights[..., None] * v.index_select(0, col))


def _both_ways(attend: Callable[..., Tensor], operands: list[Tensor], grad: Tensor) -> Tensor:
    """Returns the gradient of k, which depends on every step."""
    operands = [operand.detach().requires_grad_() for operand in operands]
    return torch.autograd.grad(attend(*operands), operands, grad)[1]


def attention_cases(graph: Graph) -> Iterator[Case]:
    sizes = graph.nodes, graph.nodes
    adj = fastsparse.SparseTensor(row=graph.row, col=graph.col, sparse_sizes=sizes, is_sorted=True)
    randn = partial(torch.randn, graph.nodes, _HEADS, device=graph.col.device)
    forms: list[tuple[Callable[..., Tensor], list[int]]] = [
        (fastsparse.gat_attention, []),
        (fastsparse.dot_attention, [_WIDTH]),
    ]
    for fused, key_shape in forms:
        operands, grad = [randn(*key_shape), randn(*key_shape), randn(_WIDTH)], randn(_WIDTH)
        runs: dict[str, Run] = {OURS: partial(_both_ways, partial(fused, adj), operands, grad)}
        if len(graph.col) * _HEADS * _WIDTH <= _MOST_GATHERED_ELEMENTS:
            runs["torch"] = partial(_both_ways, partial(_unfused, graph), operands, grad)
        least_bytes = 8 * len(graph.col) + 2 * sum(x.nbytes for x in (*operands, grad))
        yield Case(f"{fused.__name__} forward + backward", _HEADS * _WIDTH, runs, least_bytes)
