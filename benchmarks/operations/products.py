"""Sparse times dense: forward, backward, in half precision, by maximum, and the value gradient."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ..harness.graphs import Graph, features
from ..harness.operation import OURS, Call, Contender, Operation, library, require
from ..peers import cusparse, graphblas, mkl

WIDTHS = (16, 47, 64, 100, 256)

Product = Callable[[Tensor], Tensor]
Build = Callable[[Graph], Product]

_features = functools.lru_cache(maxsize=2)(features)


def dense(graph: Graph, num_rows: int, width: int, seed: int = 0) -> Tensor:
    return _features(num_rows, width, seed=seed, device=graph.device)


def operands(graph: Graph, width: int) -> tuple[Tensor, Tensor]:
    """x, and a gradient of the product."""
    return dense(graph, graph.sizes[1], width), dense(graph, graph.sizes[0], width, 1)


def matrix(name: str, graph: Graph, value: Tensor | None = None) -> Any:
    """On a GPU with int32 indices, as the peers have them."""
    row, col = (part.int() if part.is_cuda else part for part in (graph.row, graph.col))
    value = graph.value if value is None else value
    return library(name).SparseTensor(row=row, col=col, value=value, sparse_sizes=graph.sizes)


def torch_csr(graph: Graph, dtype: torch.dtype = torch.float32) -> Tensor:
    return torch.sparse_csr_tensor(
        graph.rowptr.int(), graph.col.int(), graph.value.to(dtype), graph.sizes
    )


def by_us(graph: Graph, dtype: torch.dtype = torch.float32) -> Product:
    return matrix(OURS, graph, graph.value.to(dtype)).__matmul__


def by_sparse_mm(graph: Graph, *reduce: str) -> Product:
    require(graph.col.is_cpu or not reduce)
    csr = torch_csr(graph)
    return lambda x: torch.sparse.mm(csr, x, *reduce)


def by_embedding_bag(graph: Graph, dtype: torch.dtype = torch.float32) -> Product:
    col, rowptr, value = graph.col.int(), graph.rowptr.int(), graph.value.to(dtype)
    return lambda x: torch.nn.functional.embedding_bag(
        col, x, rowptr, mode="sum", per_sample_weights=value, include_last_offset=True
    )


def by_mkl(graph: Graph) -> Product:
    require(graph.col.is_cpu)
    csr = torch_csr(graph)
    for_width = functools.cache(lambda width: mkl.Product(csr, width))
    return lambda x: for_width(x.shape[1])(x)


def by_cusparse(algorithm: str, graph: Graph) -> Product:
    """It is given each operand once, and always writes to the same result."""
    require(graph.col.is_cuda)
    csr, known = torch_csr(graph), {}

    def product(x: Tensor) -> Tensor:
        if x.data_ptr() not in known:
            known[x.data_ptr()] = cusparse.Product(csr, x.detach(), algorithm)
        return known[x.data_ptr()]()

    return product


def by_graphblas(into_zeros: bool, graph: Graph, width: int) -> Call:
    # A new result is built in a sparse form, at several times the memory.
    require(graph.col.is_cpu and (into_zeros or graph.sizes[0] * width <= 1 << 26))
    return graphblas.product(torch_csr(graph), operands(graph, width)[0], into_zeros)


def with_ready_transpose(build: Build, graph: Graph) -> Product:
    """The gradient is the same product, with a transpose that was made beforehand."""
    product, transposed = build(graph), build(graph.transposed)

    class Function(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, x: Tensor) -> Tensor:
            return product(x.detach())  # or embedding_bag would prepare for its own gradient

        @staticmethod
        def backward(ctx: Any, grad: Tensor) -> Tensor:
            return transposed(grad)

    return Function.apply


PEERS: dict[str, Build] = {
    "torch.sparse.mm": by_sparse_mm,
    "torch.sparse.mm: reduce": lambda graph: by_sparse_mm(graph, "sum"),
    "embedding_bag": by_embedding_bag,
    "MKL": by_mkl,
    **{f"cuSPARSE: {name}": functools.partial(by_cusparse, name) for name in cusparse.ALGORITHMS},
}
_TORCH_SPARSE: dict[str, Build] = {"torch_sparse": lambda g: matrix("torch_sparse", g).__matmul__}
DIFFERENTIABLE: dict[str, Build] = {
    OURS: by_us,
    **{
        f"{name}{',' if ':' in name else ':'} ready": functools.partial(with_ready_transpose, build)
        for name, build in PEERS.items()
    },
    **_TORCH_SPARSE,
}


def forward(build: Build, dtype: torch.dtype = torch.float32) -> Contender:
    return lambda graph, width: functools.partial(build(graph), operands(graph, width)[0].to(dtype))


def with_backward(build: Build) -> Contender:
    def prepare(graph: Graph, width: int) -> Call:
        product, (x, grad) = build(graph), operands(graph, width)
        x = x.detach().requires_grad_()

        def step() -> Tensor:
            return torch.autograd.grad(product(x), x, grad)[0]

        step()  # so that the transpose, and what is kept with it, exists before any timing
        return step

    return prepare


def in_half_precision(dtype: torch.dtype) -> Operation:
    forms: dict[str, Build] = {
        OURS: functools.partial(by_us, dtype=dtype),
        "embedding_bag": functools.partial(by_embedding_bag, dtype=dtype),
    }
    contenders = {name: forward(build, dtype) for name, build in forms.items()}
    name = str(dtype).removeprefix("torch.")
    return Operation(name, WIDTHS, contenders, exact_product, work(1, 2, 2), tolerance=0.15)


def maximum(name: str) -> Build:
    return lambda graph: functools.partial(matrix(name, graph).matmul, reduce="max")


def value_gradient(name: str) -> Contender:
    def prepare(graph: Graph, width: int) -> Call:
        value, (x, grad) = graph.value.clone().requires_grad_(), operands(graph, width)
        out = matrix(name, graph, value) @ x
        return lambda: torch.autograd.grad(out, value, grad, retain_graph=True)[0]

    return prepare


def by_sampled_addmm(graph: Graph, width: int, dtype: torch.dtype = torch.float32) -> Call:
    csr, (x, grad) = torch_csr(graph, dtype), (part.to(dtype) for part in operands(graph, width))
    return lambda: torch.sparse.sampled_addmm(csr, grad, x.t(), beta=0).values()


def exact_product(graph: Graph, width: int) -> Tensor:
    return torch_csr(graph, torch.float64) @ operands(graph, width)[0].double()


def exact_gradient(graph: Graph, width: int) -> Tensor:
    return torch_csr(graph.transposed, torch.float64) @ operands(graph, width)[1].double()


def exact_maximum(graph: Graph, width: int) -> Tensor:
    x = operands(graph, width)[0].double()
    out = x.new_full((graph.sizes[0], width), -torch.inf)
    parts = (part.split((1 << 24) // width) for part in (graph.row, graph.col, graph.value))
    for row, col, value in zip(*parts, strict=True):
        out.scatter_reduce_(0, row[:, None].expand(-1, width), x[col] * value[:, None], "amax")
    return out.nan_to_num_(neginf=0)


def exact_sums_of_max_gradient(graph: Graph, width: int) -> Tensor:
    """Near ties may send a gradient to another row. Weighted by x, its sums are the same."""
    return (exact_maximum(graph, width) * operands(graph, width)[1]).sum(0)


def work(
    passes: int = 1, x_bytes: int = 4, out_bytes: int = 4
) -> Callable[[Graph, int], tuple[int, int]]:
    def count(graph: Graph, width: int) -> tuple[int, int]:
        num_rows, num_cols = graph.sizes
        moved = graph.nnz * (4 + x_bytes) + num_rows * (4 + width * out_bytes)
        return passes * (moved + num_cols * width * x_bytes), passes * 2 * graph.nnz * width

    return count


_FORWARD = Operation(
    "forward",
    WIDTHS,
    {
        **{name: forward(build) for name, build in ({OURS: by_us} | PEERS | _TORCH_SPARSE).items()},
        "GraphBLAS: anew": functools.partial(by_graphblas, False),
        "GraphBLAS: into zeros": functools.partial(by_graphblas, True),
    },
    exact_product,
    work(),
    lambda _, result: graphblas.dense_of(result),
)
_MAXIMA: dict[str, Build] = {
    OURS: maximum(OURS),
    "torch.sparse.mm": lambda graph: by_sparse_mm(graph, "amax"),
    "torch_sparse": maximum("torch_sparse"),
}


def by_sparse_mm_in_int64(graph: Graph) -> Product:
    """That form's gradient is wrong with int32 indices once rows times columns passes 2^31."""
    require(graph.col.is_cpu)
    csr = torch.sparse_csr_tensor(graph.rowptr, graph.col, graph.value, graph.sizes)
    return lambda x: torch.sparse.mm(csr, x, "amax")


OPERATIONS = [
    _FORWARD,
    Operation(
        "forward_backward",
        WIDTHS,
        {name: with_backward(build) for name, build in DIFFERENTIABLE.items()},
        exact_gradient,
        work(2),
    ),
    replace(_FORWARD, name="narrow", widths=(1, 2, 4, 8)),
    in_half_precision(torch.bfloat16),
    in_half_precision(torch.float16),
    Operation(
        "value_gradient",
        WIDTHS,
        {
            OURS: value_gradient(OURS),
            "sampled_addmm": by_sampled_addmm,
            "torch_sparse": value_gradient("torch_sparse"),
        },
        lambda graph, width: by_sampled_addmm(graph, width, torch.float64)(),
        work(),
    ),
    # Without a gradient, neither we nor torch write the argmax. torch_sparse always does.
    Operation("max", WIDTHS, {n: forward(b) for n, b in _MAXIMA.items()}, exact_maximum, work()),
    Operation(
        "max_forward_backward",
        (16, 64),
        {
            n: with_backward(b)
            for n, b in (_MAXIMA | {"torch.sparse.mm": by_sparse_mm_in_int64}).items()
        },
        exact_sums_of_max_gradient,
        work(2, out_bytes=12),
        lambda graph, of_x: (of_x.double() * operands(graph, of_x.size(1))[0]).sum(0),
    ),
]
