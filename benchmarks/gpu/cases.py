"""Each case is one computation, by fastsparse and by its peers, in float32."""

import importlib
import importlib.util
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

import fastsparse

from . import cusparse
from .graphs import Graph
from .timing import Run

OURS = "fastsparse"
_MOST_SCATTERED_ELEMENTS = 1 << 29

Product = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Case:
    name: str
    width: int
    runs: dict[str, Run]
    least_bytes: int  # every input read once and the output written once


def _sparse_tensor(library: Any, graph: Graph) -> Any:
    sizes = graph.nodes, graph.nodes
    return library.SparseTensor(
        row=graph.row, col=graph.col, value=graph.value, sparse_sizes=sizes, is_sorted=True
    )


def _products(graph: Graph, csr: Tensor) -> dict[str, Product]:
    """The differentiable forms of `graph @ x`."""
    as_int32 = replace(graph, row=graph.row.int(), col=graph.col.int())  # as the peers have it
    products: dict[str, Product] = {
        OURS: _sparse_tensor(fastsparse, as_int32).matmul,
        "torch.sparse.mm": partial(torch.sparse.mm, csr),
        "embedding_bag": lambda x: torch.nn.functional.embedding_bag(
            csr.col_indices(),
            x,
            csr.crow_indices(),
            mode="sum",
            per_sample_weights=csr.values(),
            include_last_offset=True,
        ),
    }
    if importlib.util.find_spec("torch_sparse"):
        library = importlib.import_module("torch_sparse")
        if library.SparseTensor is not fastsparse.SparseTensor:
            products["torch_sparse"] = _sparse_tensor(library, graph).matmul
    return products


def _cusparse(csr: Tensor, x: Tensor) -> dict[str, Run]:
    runs: dict[str, Run] = {}
    for algorithm in cusparse.ALGORITHMS if x.is_cuda else ():
        try:
            runs[f"cuSPARSE {algorithm}"] = cusparse.Product(csr, x, algorithm)
        except RuntimeError as error:
            print(f"cuSPARSE {algorithm} refuses this case: {error}")
    return runs


def _both_ways(product: Product, x: Tensor, grad: Tensor) -> Tensor:
    x = x.detach().requires_grad_()
    return torch.autograd.grad(product(x), x, grad)[0]


def _in_turn(first: Run, second: Run) -> Tensor:
    first()
    return second()


def product_cases(graph: Graph, widths: list[int]) -> Iterator[Case]:
    csr, transposed = graph.csr(), graph.transposed().csr()
    products = _products(graph, csr)
    for width in widths:
        x, grad = torch.randn(2, graph.nodes, width, device=csr.device).unbind()
        x, grad = x.clone(), grad.clone()  # each aligned as an allocation is
        least_bytes = 8 * len(graph.col) + 4 * graph.nodes + 2 * x.nbytes

        direct = _cusparse(csr, x)
        runs: dict[str, Run] = {name: partial(product, x) for name, product in products.items()}
        yield Case("forward", width, {**runs, **direct}, least_bytes)

        runs = {name: partial(_both_ways, product, x, grad) for name, product in products.items()}
        for name, backward in _cusparse(transposed, grad).items():
            if name in direct:
                runs[name] = partial(_in_turn, direct[name], backward)
        yield Case("forward + backward", width, runs, 2 * least_bytes)

        yield Case("value gradient", width, _sampled_products(csr, grad, x), least_bytes)


def _sampled_products(csr: Tensor, a: Tensor, b: Tensor) -> dict[str, Run]:
    return {
        OURS: partial(torch.ops.fastsparse.sddmm, csr.crow_indices(), csr.col_indices(), a, b),
        "sampled_addmm": lambda: torch.sparse.sampled_addmm(csr, a, b.T, beta=0).values(),
    }


def scatter_cases(graph: Graph) -> Iterator[Case]:
    shuffled = graph.row[torch.randperm(len(graph.row), device=graph.row.device)]
    for width in (1, 8, 64):
        index = shuffled[: _MOST_SCATTERED_ELEMENTS // width]
        yield from _scatters(
            torch.randn(len(index), width, device=index.device), index, graph.nodes
        )


def _scatters(src: Tensor, index: Tensor, size: int) -> Iterator[Case]:
    width = src.size(1)
    expanded = index[:, None].expand_as(src)

    def zeros() -> Tensor:
        return src.new_zeros(size, width)

    def maximum() -> Tensor:
        return zeros().scatter_reduce_(0, expanded, src, "amax", include_self=False)

    def softmax() -> Tensor:
        powers = (src - maximum()[index]).exp_()
        return powers.div_(zeros().index_add_(0, index, powers)[index])

    runs: dict[str, Run]
    sums: dict[str, Run] = {
        "index_add_": lambda: zeros().index_add_(0, index, src),
        "scatter_add_": lambda: zeros().scatter_add_(0, expanded, src),
    }
    least_bytes = src.nbytes + index.nbytes + 4 * size * width
    for suffix, groups in (
        ("", index),
        (", index sorted once", fastsparse.SortedIndex(index, size)),
    ):
        scatter = partial(fastsparse.scatter, src, groups, 0, None, size)
        yield Case(f"scatter sum{suffix}", width, {OURS: scatter, **sums}, least_bytes)
        runs = {OURS: partial(scatter, "max"), "scatter_reduce_": maximum}
        yield Case(f"scatter max{suffix}", width, runs, least_bytes)
        runs = {OURS: partial(fastsparse.scatter_softmax, src, groups, 0, size), "torch": softmax}
        yield Case(f"scatter softmax{suffix}", width, runs, 2 * src.nbytes + index.nbytes)
