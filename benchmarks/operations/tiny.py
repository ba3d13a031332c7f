"""Calls on 60 entries, which are all overhead, beside the same in plain PyTorch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..harness.graphs import Setting, features
from ..harness.operation import OURS, Call, Operation, library

SIZE, WIDTH = 20, 8


@dataclass(frozen=True)
class Tiny:
    ours: Call
    plain: Call


def _calls(name: str, setting: Setting, dtype: torch.dtype = torch.float32) -> Tiny:
    fs: Any = library(OURS)
    positions = features(SIZE * SIZE).argsort()[:60].to(setting.device)
    index = torch.stack([positions // SIZE, positions % SIZE])
    row, col = index
    value, src, x = (
        features(*shape).to(setting.device, dtype) for shape in [(60,), (60, WIDTH), (SIZE, WIDTH)]
    )
    adj, leaf = (
        fs.SparseTensor.from_edge_index(index, value, (SIZE, SIZE)),
        src.clone().requires_grad_(),
    )

    def sum_of(src: Tensor) -> Tensor:
        return src.new_zeros(SIZE, WIDTH).scatter_add_(0, row[:, None].expand_as(src), src)

    def product(row: Tensor, col: Tensor) -> Tensor:
        return x.new_zeros(SIZE, WIDTH).index_add_(0, row, x.index_select(0, col) * value[:, None])

    def gradient(of: Callable[[Tensor], Tensor]) -> Tensor:
        return torch.autograd.grad(of(leaf), leaf, x)[0]

    return {
        "sum of a vector": Tiny(
            lambda: fs.scatter_sum(value, row, 0, dim_size=SIZE),
            lambda: value.new_zeros(SIZE).scatter_add_(0, row, value),
        ),
        "sum of rows": Tiny(
            lambda: fs.scatter_sum(src, row, 0, dim_size=SIZE), lambda: sum_of(src)
        ),
        "sum and gradient": Tiny(
            lambda: gradient(lambda src: fs.scatter_sum(src, row, 0, dim_size=SIZE)),
            lambda: gradient(sum_of),
        ),
        "to_dense": Tiny(
            adj.to_dense, lambda: value.new_zeros(SIZE, SIZE).index_put_((row, col), value, True)
        ),
        "COO spmm": Tiny(
            lambda: fs.spmm(index, value, SIZE, SIZE, x), lambda: product(index[0], index[1])
        ),
        "A @ x": Tiny(lambda: adj @ x, lambda: product(row, col)),
    }[name]


def _subject(name: str) -> Callable[[Setting], tuple[Tiny, Tiny]]:
    return lambda setting: (_calls(name, setting), _calls(name, setting, torch.float64))


_NAMES = "sum of a vector", "sum of rows", "sum and gradient", "to_dense", "COO spmm", "A @ x"

OPERATIONS = [
    Operation(
        "tiny_calls",
        (WIDTH,),
        {OURS: lambda both, _: both[0].ours, "torch": lambda both, _: both[0].plain},
        lambda both, _: both[1].plain(),
        subjects={name: _subject(name) for name in _NAMES},
    )
]
