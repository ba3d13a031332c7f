"""Building and editing patterns. The width does not apply."""

from typing import Any

import torch
from torch import Tensor

from .graphs import Graph
from .operation import OURS, Call, Contender, Operation, library
from .products import matrix


def csr2csc_by_us(graph: Graph, _: int) -> Call:
    """On int32 indices, as SciPy has them."""
    library(OURS)
    rowptr, col = graph.rowptr.int(), graph.col.int()
    return lambda: torch.ops.fastsparse.csr2csc(rowptr, col, graph.sizes[1])[1]


def csr2csc_by_scipy(graph: Graph, _: int) -> Call:
    parts = (graph.value.numpy(), graph.col.int().numpy(), graph.rowptr.int().numpy())
    csr = library("scipy.sparse").csr_matrix(parts, graph.sizes)
    return lambda: torch.from_numpy(csr.tocsc().indices)


def csr2csc_by_torch_sparse(graph: Graph, _: int) -> Call:
    adj = matrix("torch_sparse", graph)
    return lambda: adj.clear_cache_().set_value(None).csc()[1]


def construction(name: str) -> Contender:
    def prepare(graph: Graph, _: int) -> Call:
        row, col, value = (part[graph.shuffle] for part in (graph.row, graph.col, graph.value))
        build = library(name).SparseTensor
        return lambda: build(row=row, col=col, value=value, sparse_sizes=graph.sizes).csr()

    return prepare


def set_diag(name: str) -> Contender:
    def prepare(graph: Graph, _: int) -> Call:
        adj = matrix(name, graph)
        return lambda: adj.set_diag().csr()

    return prepare


def entries_of(csr: Any) -> Tensor:
    rowptr, col, value = csr
    return torch.stack([torch.repeat_interleave(rowptr.diff()), col, value.double()], 1)


def exact_entries(graph: Graph, _: int) -> Tensor:
    return entries_of((graph.rowptr, graph.col, graph.value))


def exact_set_diag(graph: Graph, _: int) -> Tensor:
    loops = torch.arange(min(graph.sizes), dtype=torch.float64)
    kept = exact_entries(graph, 0)[graph.row != graph.col]
    entries = torch.cat([kept, torch.stack([loops, loops, torch.ones_like(loops)], 1)])
    return entries[(entries[:, 0] * graph.sizes[1] + entries[:, 1]).argsort()]


OPERATIONS = [
    Operation(
        "csr2csc",
        (1,),
        {OURS: csr2csc_by_us, "SciPy": csr2csc_by_scipy, "torch_sparse": csr2csc_by_torch_sparse},
        lambda graph, _: graph.row[graph.col.argsort(stable=True)],
        lambda graph, _: (12 * graph.nnz + 4 * sum(graph.sizes), 0),
        tolerance=0,
    ),
    Operation(
        "construction",
        (1,),
        {name: construction(name) for name in (OURS, "torch_sparse")},
        exact_entries,
        lambda graph, _: (40 * graph.nnz + 8 * graph.sizes[0], 0),
        entries_of,
        1e-12,
    ),
    Operation(
        "set_diag",
        (1,),
        {name: set_diag(name) for name in (OURS, "torch_sparse")},
        exact_set_diag,
        lambda graph, _: (24 * graph.nnz + 28 * graph.sizes[0], 0),
        entries_of,
        1e-12,
    ),
]
