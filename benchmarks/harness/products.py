"""Sparse times dense: forward, backward, in half precision, by maximum, and the value gradient."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .graphs import Graph, features
from .operation import OURS, Call, Contender, Operation, library

WIDTHS = (16, 47, 64, 100, 256)

Product = Callable[[Tensor], Tensor]


@functools.lru_cache(maxsize=2)
def dense(num_rows: int, width: int, seed: int = 0) -> Tensor:
    return features(num_rows, width, seed=seed)


def matrix(name: str, graph: Graph, value: Tensor | None = None) -> Any:
    value = graph.value if value is None else value
    return library(name).SparseTensor(
        row=graph.row, col=graph.col, value=value, sparse_sizes=graph.sizes
    )


def torch_csr(graph: Graph, dtype: torch.dtype = torch.float32) -> Tensor:
    return torch.sparse_csr_tensor(
        graph.rowptr.int(), graph.col.int(), graph.value.to(dtype), graph.sizes
    )


def by_library(name: str, graph: Graph) -> Product:
    adj = matrix(name, graph)
    return lambda x: adj @ x


def by_sparse_mm(graph: Graph, *reduce: str) -> Product:
    csr = torch_csr(graph)
    return lambda x: torch.sparse.mm(csr, x, *reduce)


def by_sparse_mm_with_reduce_backward(graph: Graph) -> Product:
    """That form's gradient is wrong with int32 indices once rows times columns passes 2^31."""
    if graph.sizes[0] * graph.sizes[1] < 2**31:
        return by_sparse_mm(graph, "sum")
    csr = torch.sparse_csr_tensor(graph.rowptr, graph.col, graph.value, graph.sizes)
    return lambda x: torch.sparse.mm(csr, x, "sum")


def by_embedding_bag(graph: Graph) -> Product:
    col, rowptr = graph.col.int(), graph.rowptr.int()
    return lambda x: torch.nn.functional.embedding_bag(
        col, x, rowptr, mode="sum", per_sample_weights=graph.value, include_last_offset=True
    )


PRODUCTS: dict[str, Callable[[Graph], Product]] = {
    OURS: functools.partial(by_library, OURS),
    "torch.sparse.mm": by_sparse_mm,
    "torch.sparse.mm: reduce": lambda graph: by_sparse_mm(graph, "sum"),
    "embedding_bag": by_embedding_bag,
    "torch_sparse": functools.partial(by_library, "torch_sparse"),
}
DIFFERENTIATED = PRODUCTS | {"torch.sparse.mm: reduce": by_sparse_mm_with_reduce_backward}


def forward(build: Callable[[Graph], Product]) -> Contender:
    return lambda graph, width: functools.partial(build(graph), dense(graph.sizes[1], width))


def with_backward(build: Callable[[Graph], Product]) -> Contender:
    def prepare(graph: Graph, width: int) -> Call:
        product, x = build(graph), dense(graph.sizes[1], width).detach().requires_grad_()
        grad = dense(graph.sizes[0], width, 1)
        return lambda: torch.autograd.grad(product(x), x, grad)[0]

    return prepare


def in_bfloat16(graph: Graph, width: int) -> Call:
    adj, x = matrix(OURS, graph, graph.value.bfloat16()), dense(graph.sizes[1], width).bfloat16()
    return lambda: adj @ x


def maximum(name: str) -> Contender:
    return forward(lambda graph: functools.partial(matrix(name, graph).matmul, reduce="max"))


def value_gradient(name: str) -> Contender:
    def prepare(graph: Graph, width: int) -> Call:
        value, grad = graph.value.clone().requires_grad_(), dense(graph.sizes[0], width, 1)
        out = matrix(name, graph, value) @ dense(graph.sizes[1], width)
        return lambda: torch.autograd.grad(out, value, grad, retain_graph=True)[0]

    return prepare


def by_sampled_addmm(graph: Graph, width: int) -> Call:
    csr, x, grad = torch_csr(graph), dense(graph.sizes[1], width), dense(graph.sizes[0], width, 1)
    return lambda: torch.sparse.sampled_addmm(csr, grad, x.t(), beta=0).values()


def exact_product(graph: Graph, width: int) -> Tensor:
    return torch_csr(graph, torch.float64) @ dense(graph.sizes[1], width).double()


def exact_gradient(graph: Graph, width: int) -> Tensor:
    transposed = torch_csr(graph, torch.float64).t().to_sparse_csr()
    return transposed @ dense(graph.sizes[0], width, 1).double()


def exact_maximum(graph: Graph, width: int) -> Tensor:
    return torch.sparse.mm(
        torch_csr(graph, torch.float64), dense(graph.sizes[1], width).double(), "amax"
    )


def exact_value_gradient(graph: Graph, width: int) -> Tensor:
    x, grad = dense(graph.sizes[1], width).double(), dense(graph.sizes[0], width, 1).double()
    return torch.sparse.sampled_addmm(torch_csr(graph, torch.float64), grad, x.t(), beta=0).values()


def work(
    passes: int = 1, x_bytes: int = 4, out_bytes: int = 4
) -> Callable[[Graph, int], tuple[int, int]]:
    def count(graph: Graph, width: int) -> tuple[int, int]:
        num_rows, num_cols = graph.sizes
        moved = (
            graph.nnz * (8 + x_bytes)
            + num_rows * (8 + width * out_bytes)
            + num_cols * width * x_bytes
        )
        return passes * moved, passes * 2 * graph.nnz * width

    return count


OPERATIONS = [
    Operation(
        "forward", WIDTHS, {n: forward(b) for n, b in PRODUCTS.items()}, exact_product, work()
    ),
    Operation(
        "forward_backward",
        WIDTHS,
        {n: with_backward(b) for n, b in DIFFERENTIATED.items()},
        exact_gradient,
        work(2),
    ),
    Operation(
        "bfloat16",
        WIDTHS,
        {OURS: in_bfloat16, "fastsparse in float32": forward(PRODUCTS[OURS])},
        exact_product,
        work(1, 2, 2),
        tolerance=0.15,
    ),
    Operation(
        "max",
        WIDTHS,
        {
            OURS: maximum(OURS),
            "torch.sparse.mm": forward(lambda graph: by_sparse_mm(graph, "amax")),
            "torch_sparse": maximum("torch_sparse"),
        },
        exact_maximum,
        work(),
    ),
    Operation(
        "value_gradient",
        WIDTHS,
        {
            OURS: value_gradient(OURS),
            "sampled_addmm": by_sampled_addmm,
            "torch_sparse": value_gradient("torch_sparse"),
        },
        exact_value_gradient,
        work(),
    ),
]
