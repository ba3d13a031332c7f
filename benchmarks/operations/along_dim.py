"""Scatters by an index that differs by batch, as in triplane encoders, or by element."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..harness.graphs import Setting, features
from ..harness.operation import OURS, Call, Contender, Operation, library


@dataclass(frozen=True)
class Problem:
    src: Tensor
    index: Tensor
    dim: int
    size: int

    def zeros(self) -> Tensor:
        shape = list(self.src.shape)
        shape[self.dim] = self.size
        return self.src.new_zeros(shape)


Scatter = Callable[[Problem], Tensor]


def _index(shape: tuple[int, ...], size: int, setting: Setting) -> Tensor:
    return (
        ((features(*shape, seed=1, device=setting.device) + 0.5) * size).long().clamp(max=size - 1)
    )


def batched(
    batch: int, channels: int, length: int, size: int, permuted: bool, setting: Setting
) -> Problem:
    length = max(int(length * setting.scale), 1)
    src = features(batch, length, channels, device=setting.device).transpose(1, 2)
    return Problem(
        src if permuted else src.contiguous(), _index((batch, 1, length), size, setting), 2, size
    )


def full(length: int, width: int, size: int, dim: int, setting: Setting) -> Problem:
    length = max(int(length * setting.scale), 1)
    shape = (length, width) if dim == 0 else (width, length)
    return Problem(features(*shape, device=setting.device), _index(shape, size, setting), dim, size)


def by_torch(p: Problem) -> Tensor:
    return p.zeros().scatter_add_(p.dim, p.index.expand_as(p.src), p.src)


def by_us(has_out: bool, p: Problem) -> Tensor:
    return library(OURS).scatter_sum(p.src, p.index, p.dim, p.zeros() if has_out else None, p.size)


def timed(scatter: Scatter, backward: bool) -> Contender:
    def prepare(problem: Problem, _: int) -> Call:
        if not backward:
            return functools.partial(scatter, problem)
        problem = replace(problem, src=problem.src.detach().requires_grad_())
        grad = features(*problem.zeros().shape, device=problem.src.device).to(problem.src.dtype)
        return lambda: torch.autograd.grad(scatter(problem), problem.src, grad)[0]

    return prepare


_BATCHED = {
    f"{b}x{c}x{n} to {g}{', permuted' * permuted}": functools.partial(batched, b, c, n, g, permuted)
    for b, c, n, g in [
        (32, 32, 3000, 1024),
        (8, 32, 3000, 4096),
        (4, 32, 10_000, 16_384),
        (4, 64, 100_000, 4096),
    ]
    for permuted in (False, True)
}
_FULL = {
    f"{n}x{k} to {g}, axis {dim}": functools.partial(full, n, k, g, dim)
    for n, k, g, dim in [
        (100_000, 16, 10_000, 0),
        (300_000, 4, 1000, 0),
        (20_000, 128, 100, 0),
        (100_000, 16, 10_000, 1),
        (500, 4000, 64, 1),
    ]
}


def operation(
    name: str,
    subjects: Mapping[str, Callable[[Setting], Problem]],
    has_out: bool = False,
    backward: bool = False,
) -> Operation:
    return Operation(
        name,
        (1,),
        {
            OURS: timed(functools.partial(by_us, has_out), backward),
            "scatter_add_": timed(by_torch, backward),
        },
        lambda p, _: timed(by_torch, backward)(replace(p, src=p.src.double()), 1)().flatten(0, -2),
        extract=lambda _, out: out.flatten(0, -2),
        subjects=subjects,
    )


OPERATIONS = [
    operation("batched_index", _BATCHED),
    operation("batched_into_out", _BATCHED, has_out=True),
    operation("batched_backward", _BATCHED, backward=True),
    operation("full_index", _FULL),
    operation("full_backward", _FULL, backward=True),
]
