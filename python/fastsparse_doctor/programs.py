"""Small programs that between them call every operator which has a GPU kernel.

Their numbers are small integers, so that every dtype picks the same winners and neighbours. Where
a result is random, a program returns properties of it that are not.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

import fastsparse
from fastsparse import SparseTensor

NODES, HUB, HEADS = 40, 300, 2
_WIDE_TYPES = torch.float32, torch.float64


class Inputs:
    """The same on every device and in every dtype."""

    def __init__(self, device: torch.device, dtype: torch.dtype) -> None:
        self.device, self.dtype = device, dtype
        self.leaves: list[Tensor] = []
        self._generator = torch.Generator().manual_seed(0)

    def indices(self, bound: int, *shape: int) -> Tensor:
        return torch.randint(bound, shape, generator=self._generator).to(self.device)

    def numbers(self, *shape: int) -> Tensor:
        return (self.indices(5, *shape) - 2).to(self.dtype)

    def leaf(self, *shape: int, scale: float = 1) -> Tensor:
        self.leaves.append((self.numbers(*shape) * scale).requires_grad_())
        return self.leaves[-1]

    def edges(self) -> Tensor:
        """Unsorted, with duplicates, a long row, a long column, and a node without entries."""
        edge_index = self.indices(NODES - 1, 2, 3 * HUB)
        edge_index[0, :HUB] = edge_index[1, -HUB:] = 3
        return edge_index

    def matrix(self, with_values: bool = False) -> SparseTensor:
        value = self.leaf(3 * HUB) if with_values else None
        return SparseTensor.from_edge_index(self.edges(), value, (NODES, NODES))

    def points(self, count: int) -> Tensor:
        return self.indices(30, count, 3).to(self.dtype)


def _product(reduce: str, given: Inputs) -> list[Tensor]:
    adj, narrow, wide = given.matrix(True), given.leaf(NODES, 2), given.leaf(NODES, 24)
    with torch.no_grad():
        inferred = adj.matmul(wide, reduce)
    return [inferred, adj.matmul(narrow, reduce), adj.matmul(wide, reduce)]


def _other_products(given: Inputs) -> list[Tensor]:
    adj, x, y = given.matrix(), given.leaf(NODES, 7), given.leaf(NODES, 7)
    rowptr, col, _ = adj.csr()
    operators = torch.ops.fastsparse
    return [
        fastsparse.spmm(given.edges(), given.leaf(3 * HUB), NODES, NODES, x),
        operators.sddmm(rowptr, col, x, y),
        operators.spmm_sum(rowptr, col, None, y),
        operators.spmm_mean(rowptr, col, None, y),
        adj @ y,  # which checks the indices that are held above
        operators._scatter_sum_in_any_order(x, 0, 5, given.indices(5, NODES)),
    ]


def _scatter(
    function: Callable[..., Tensor | tuple[Tensor, Tensor]], given: Inputs
) -> list[Tensor]:
    index, src, results = given.edges()[0], given.leaf(3 * HUB, 3), []
    batched = given.indices(NODES, 3 * HUB, 3)
    for groups in index, fastsparse.SortedIndex(index, NODES), batched:
        result = function(src, groups, 0, dim_size=NODES)
        results += list(result) if isinstance(result, tuple) else [result]
    return results


def _segments(given: Inputs) -> list[Tensor]:
    index, src = given.edges()[0].sort()[0], given.leaf(3 * HUB, 12)
    sums = fastsparse.segment_coo(src, index, dim_size=NODES)
    factors = given.leaf(NODES, 2)
    products = fastsparse.scatter_mul(factors, given.indices(NODES // 2, NODES), 0)
    return [fastsparse.gather_coo(sums, index), products]


def _structure(given: Inputs) -> list[Tensor]:
    adj = given.matrix(True).coalesce()
    rowptr, col, value = adj.csr()
    compressed = SparseTensor(rowptr=rowptr, col=col, value=value, sparse_sizes=(NODES, NODES))
    edits = compressed.t(), adj.remove_diag(), adj.fill_diag(2), adj.set_diag(given.leaf(NODES))
    ascending = torch.ops.fastsparse.index_sort(col, NODES)
    filled = torch.ops.fastsparse.fill_diag(rowptr, col, value, NODES, 1, 2.0)
    dense = (each.to_dense() for each in edits)
    return [*dense, *filled, adj.get_diag(), adj.storage.csr2csc(), *ascending]


def _attention(given: Inputs) -> list[Tensor]:
    adj = given.matrix()
    q, k, v = (given.leaf(NODES, HEADS, 8, scale=0.25) for _ in range(3))
    scores, att = given.leaf(NODES, HEADS), given.leaf(HEADS, 8, scale=0.25)
    return [
        fastsparse.dot_attention(adj, q, k, v),
        fastsparse.gat_attention(adj, scores, scores, v),
        fastsparse.gatv2_attention(adj, q, k, att, v),
    ]


def _dropout(given: Inputs) -> list[Tensor]:
    """A long row keeps about half of its equal weights, and doubles them."""
    adj, ones = given.matrix(), given.numbers(NODES, HEADS, 8).fill_(1)
    fused = fastsparse.dot_attention(adj, ones, ones, ones, dropout=0.5)
    bias = ones.new_zeros(adj.nnz(), HEADS)
    unfused = fastsparse.dot_attention(adj, ones, ones, ones, dropout=0.5, bias=bias)
    return [(each[3] - 1).abs() < 0.4 for each in (fused, unfused)]


def _messages(given: Inputs) -> list[Tensor]:
    adj, x, edge_attr = given.matrix(), given.leaf(NODES, 8), given.leaf(3 * HUB, 8)
    return [
        fastsparse.aggregate(adj, x, edge_attr, relu=True),
        fastsparse.aggregate(adj, x, edge_attr, "mul", reduce="max"),
    ]


def _message_program(given: Inputs) -> list[Tensor]:
    """The sum and maximum of `sigmoid(x_i) * x_j` over each row, and that message itself."""
    rowptr, col, _ = given.matrix().csr()
    load, sigmoid, mul, by_row, by_entry, width = 0, 18, 22, -1, -2, 24
    code = [
        *(load, width, 0, 0, 0, 0, 0, 0),
        *(load, width, 0, 0, 0, 0, by_row, 0),
        *(sigmoid, width, 1, 0, 0, 0, 0, 0),
        *(mul, width, 0, 2, 0, 0, 0, 0),
    ]
    is_double = given.dtype == torch.float64
    dtype = int(is_double)
    results = [
        *(3, 0, by_row, dtype, 0, 0),
        *(3, 2, by_row, dtype, 0, 0),
        *(3, 3, by_entry, dtype, 0, 0),
    ]
    sums, maxima, messages = torch.ops.fastsparse._message_program(
        rowptr, len(col), [col], [given.numbers(NODES, width)], code, [], results, is_double
    )
    return [sums, maxima[:-1], messages]  # the last row is empty


def _clouds(given: Inputs) -> list[Tensor]:
    results = []
    for count in 100, 4200:  # scanned, and in a tree or buckets
        x, y = given.points(count), given.points(9)
        results += [
            fastsparse.knn(x, y, 5),
            fastsparse.radius(x, y, 6.5, max_num_neighbors=None),
            fastsparse.fps(x, num_points=6, random_start=False),
        ]
    cell = torch.eye(3).to(x) * 32
    return [
        *results,
        fastsparse.nearest(x[:50], y),
        fastsparse.grid_cluster(y, cell.diagonal() / 8),
        *fastsparse.periodic_radius_graph(y, 20.5, cell),
    ]


def _walks_and_samples(given: Inputs) -> list[Tensor]:
    adj = given.matrix().coalesce().to_symmetric().set_diag()
    (row, col, _), is_edge = adj.coo(), adj.to_dense() != 0
    nodes = torch.arange(NODES, device=given.device)
    rowptr = adj.storage.rowptr()
    walks = (
        torch.ops.fastsparse._random_walk(rowptr, col, NODES, nodes, 4, given.indices(1000, 1)),
        adj.random_walk(nodes, 4),
        fastsparse.random_walk(row, col, nodes, 4, p=0.5, q=2),
    )
    leader = fastsparse.graclus_cluster(row, col, num_nodes=NODES)
    sampled = fastsparse.neighbor_sampler(nodes, rowptr, 3)
    return [
        *(is_edge[walk[:, :-1], walk[:, 1:]] for walk in walks),
        is_edge[nodes, leader],
        leader.bincount().max(),
        row[sampled],
    ]


def _splines(given: Inputs) -> list[Tensor]:
    pseudo = given.leaf(3 * HUB, 2, scale=0.125) + 0.5625
    sizes = torch.tensor([3, 3], device=given.device)
    is_open = torch.tensor([1, 0], dtype=torch.uint8, device=given.device)
    x, weight = given.leaf(NODES, 4), given.leaf(9, 4, 3)
    return [fastsparse.spline_conv(x, given.edges(), pseudo, weight, sizes, is_open)]


@dataclass(frozen=True)
class Program:
    run: Callable[[Inputs], list[Tensor]]
    dtypes: tuple[torch.dtype, ...] = (*_WIDE_TYPES, torch.float16, torch.bfloat16)


PROGRAMS = {
    **{f"spmm_{name}": Program(partial(_product, name)) for name in ("sum", "mean", "min", "max")},
    "other products": Program(_other_products),
    **{
        f"scatter_{name}": Program(partial(_scatter, getattr(fastsparse, f"scatter_{name}")))
        for name in ("sum", "mean", "min", "max", "std", "softmax", "logsumexp")
    },
    "segments": Program(_segments),
    "structure": Program(_structure),
    "attention": Program(_attention),
    "dropout": Program(_dropout, _WIDE_TYPES),
    "edge features": Program(_messages),
    "message program": Program(_message_program),
    "point clouds": Program(_clouds, _WIDE_TYPES),
    "walks and samples": Program(_walks_and_samples, (torch.float32,)),
    "splines": Program(_splines, _WIDE_TYPES),
}
