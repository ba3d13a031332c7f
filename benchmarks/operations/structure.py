"""Building and editing patterns. The width does not apply."""

from typing import Any

import torch
from torch import Tensor

from ..harness.graphs import Graph
from ..harness.operation import OURS, Call, Contender, Operation, library, require
from .products import matrix


def csr2csc(name: str) -> Contender:
    def prepare(graph: Graph, _: int) -> Call:
        storage = matrix(name, graph).storage
        return lambda: storage.clear_cache_().csr2csc()

    return prepare


def transposition(graph: Graph, _: int) -> Call:
    """What a first backward pass does. Like SciPy, it makes the pointers and the rows as well."""
    return lambda: torch.ops.fastsparse.csr2csc(graph.rowptr, graph.col, graph.sizes[1], True)[2]


def csr2csc_by_scipy(graph: Graph, _: int) -> Call:
    """On int32 indices, which it prefers. The values that it moves are the permutation."""
    require(graph.col.is_cpu)
    parts = (torch.arange(graph.nnz), graph.col, graph.rowptr)
    csr = library("scipy.sparse").csr_matrix(tuple(p.int().numpy() for p in parts), graph.sizes)
    return lambda: torch.from_numpy(csr.tocsc().data)


def csr2csc_by_sorting(graph: Graph, _: int) -> Call:
    col = graph.col.int()
    return lambda: col.argsort(stable=True)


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
    loops = torch.arange(min(graph.sizes), dtype=torch.float64, device=graph.device)
    kept = exact_entries(graph, 0)[graph.row != graph.col]
    entries = torch.cat([kept, torch.stack([loops, loops, torch.ones_like(loops)], 1)])
    return entries[(entries[:, 0] * graph.sizes[1] + entries[:, 1]).argsort()]


OPERATIONS = [
    Operation(
        "csr2csc",
        (1,),
        {
            OURS: csr2csc(OURS),
            "SciPy": csr2csc_by_scipy,
            "torch": csr2csc_by_sorting,
            "torch_sparse": csr2csc("torch_sparse"),
        },
        lambda graph, _: graph.col.argsort(stable=True),
        lambda graph, _: (16 * graph.nnz, 0),
        tolerance=0,
    ),
    Operation(
        "transposition",
        (1,),
        {OURS: transposition, "SciPy": csr2csc_by_scipy},
        lambda graph, _: graph.col.argsort(stable=True),
        lambda graph, _: (16 * graph.nnz, 0),
        tolerance=0,
    ),
    Operation(
        "construction",
        (1,),
        {name: construction(name) for name in (OURS, "torch_sparse")},
        exact_entries,
        lambda graph, _: (40 * graph.nnz + 8 * graph.sizes[0], 0),
        lambda _, csr: entries_of(csr),
        1e-12,
    ),
    Operation(
        "set_diag",
        (1,),
        {name: set_diag(name) for name in (OURS, "torch_sparse")},
        exact_set_diag,
        lambda graph, _: (24 * graph.nnz + 28 * graph.sizes[0], 0),
        lambda _, csr: entries_of(csr),
        1e-12,
    ),
]
