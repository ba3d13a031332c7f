"""The samplers of one matrix, which run on the CPU alone."""

from __future__ import annotations

import torch
from torch import Tensor

from .registration.recording import calls_operators
from .walk import draw_seed


def require_cpu(name: str, tensors: list[Tensor]) -> None:
    for tensor in tensors:
        if not tensor.is_cpu:
            raise ValueError(
                f"fastsparse::{name} runs on the CPU, but was given a tensor on {tensor.device}; "
                "keep the graph on the CPU and move each sample"
            )


@calls_operators
def sample_adj(
    rowptr: Tensor, col: Tensor, num_cols: int, idx: Tensor, fanout: int, replace: bool
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    require_cpu("sample_adj", [rowptr, col, idx])
    seed = draw_seed(col)
    return torch.ops.fastsparse._sample_adj(rowptr, col, num_cols, idx, fanout, replace, seed)


@calls_operators
def induced_subgraph(
    rowptr: Tensor, col: Tensor, num_cols: int, idx: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    require_cpu("saint_subgraph", [rowptr, col, idx])
    return torch.ops.fastsparse._induced_subgraph(rowptr, col, num_cols, idx)
