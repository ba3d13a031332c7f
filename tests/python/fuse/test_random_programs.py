"""Random message functions against PyTorch in float64, to the second derivative."""

import random

import pytest
import torch
from fuse_support import NODES, added, assert_same_when_fused, ends, randn, small_tiles  # noqa: F401
from torch.nn import functional

HEADS, TYPES = 2, 3
UNARY = [
    *(torch.tanh, torch.sigmoid, torch.sin, torch.cos, torch.erf, torch.abs, torch.neg),
    *(torch.relu, functional.silu, functional.gelu, functional.softplus, functional.elu),
    lambda a: functional.leaky_relu(a, 0.3),
    lambda a: a.tanh().exp(),
    lambda a: (a.square() + 1).log(),
    lambda a: (a.square() + 0.5).rsqrt(),
    lambda a: (a.abs() + 1) ** 1.3,
    lambda a: a.clamp(-0.4, 0.7),
    lambda a: 0.3 - a / 2,
    lambda a: a.detach(),
    lambda a: a.sum(-1, keepdim=True) / 3,
    lambda a: a.mean(1, keepdim=True),
    lambda a: a[:, -1:],
    lambda a: a[..., :1],
    lambda a: (a + 0.1).norm(dim=-1, keepdim=True),  # at 0, torch has no second derivative
    lambda a: torch.cat(a.chunk(2, -1)[::-1], -1),
    lambda a: functional.dropout(a, 0.3),
]
BINARY = [
    *(torch.add, torch.sub, torch.mul, torch.mul, torch.maximum, torch.minimum),
    lambda a, b: a / (b.square() + 1),
    lambda a, b: torch.where(a > 0.1, a, b),
]


def through_a_linear(draw, values, matrix, bias):
    """Of one value, or of several side by side. The result has the width of `bias`."""
    parts = [draw.choice(values) for _ in range(draw.randint(1, 3))]
    joined = torch.cat([each.expand(-1, HEADS, -1) for each in parts], -1)
    weight = matrix[:, : joined.size(-1)] / joined.size(-1) ** 0.5
    return functional.linear(joined, weight, draw.choice([bias, None]))


def extremum(reduce):
    def scatter(messages, index):
        base = messages.new_zeros(NODES, *messages.shape[1:])
        slots = index.view(-1, 1, 1).expand_as(messages)
        return base.scatter_reduce(0, slots, messages, reduce, include_self=False)

    return scatter


RESULTS = [added, added, extremum("mean"), extremum("amax"), extremum("amin"), lambda a, _: a]


def random_layer(seed):
    def layer(x, y, e, w, table, p, matrix, src, dst, kind):
        draw = random.Random(seed)
        values = [x[src], y[dst], x.index_select(0, dst), table[kind]]
        for _ in range(draw.randint(1, 7)):
            a = draw.choice(values[-3:])
            if draw.random() < 0.3:
                values.append(through_a_linear(draw, [a, *values, e], matrix, p[0]))
            elif draw.random() < 0.45:
                values.append(draw.choice(UNARY)(a))
            else:
                values.append(draw.choice(BINARY)(a, draw.choice([*values, e, w, p])))
        last = [values[-1] * values[0], draw.choice(values)]
        return [draw.choice(RESULTS)(each, draw.choice([src, dst])) for each in last]

    return layer


@pytest.mark.parametrize("batch", range(8))
def test_results_and_two_derivatives(batch, device):
    for seed in range(10 * batch, 10 * batch + 10):
        torch.manual_seed(seed)
        width, num_edges = (1, 3, 8, 18)[seed % 4], (2, 37, 70)[seed % 3]
        shapes = [(NODES, HEADS, width), (NODES, HEADS, 1), (num_edges, HEADS, width)]
        shapes += [(num_edges, 1, 1), (TYPES, 1, width), (HEADS, width), (width, 3 * width)]
        operands = [randn(*shape, device=device) for shape in shapes]
        indices = *ends(device, num_edges), torch.randint(TYPES, (num_edges,), device=device)
        assert_same_when_fused(random_layer(seed), *operands, *indices, outcome=None)
