"""SparseTensor's methods as free functions, which is how scripted PyG layers call them."""

# Annotations are not postponed here, as TorchScript could then not read the overloads.
import torch
from torch import Tensor

from ._sparse import concatenate, normalize
from ._torch_private import overload
from .tensor import SparseTensor


@overload
def matmul(src: SparseTensor, other: Tensor, reduce: str = "sum") -> Tensor: ...


@overload
def matmul(src: SparseTensor, other: SparseTensor, reduce: str = "sum") -> SparseTensor: ...


def matmul(
    src: SparseTensor, other: Tensor | SparseTensor, reduce: str = "sum"
) -> Tensor | SparseTensor:
    if isinstance(other, SparseTensor):
        return src.spspmm(other, reduce)
    else:  # noqa: RET505 - TorchScript compiles only the branch of its overload
        return src.spmm(other, reduce)


def t(src: SparseTensor) -> SparseTensor:
    return src.t()


def remove_diag(src: SparseTensor, k: int = 0) -> SparseTensor:
    return src.remove_diag(k)


def set_diag(src: SparseTensor, values: Tensor | None = None, k: int = 0) -> SparseTensor:
    return src.set_diag(values, k)


def fill_diag(src: SparseTensor, fill_value: float, k: int = 0) -> SparseTensor:
    return src.fill_diag(fill_value, k)


def get_diag(src: SparseTensor, k: int = 0) -> Tensor:
    return src.get_diag(k)


def sum(src: SparseTensor, dim: int | None = None) -> Tensor:
    return src.sum(dim)


def mean(src: SparseTensor, dim: int | None = None) -> Tensor:
    return src.mean(dim)


def min(src: SparseTensor, dim: int | None = None) -> Tensor:
    return src.min(dim)


def max(src: SparseTensor, dim: int | None = None) -> Tensor:
    return src.max(dim)


def add(src: SparseTensor, other: Tensor | SparseTensor) -> SparseTensor:
    return src.add(other)


def add_(src: SparseTensor, other: Tensor | SparseTensor) -> SparseTensor:
    return src.add_(other)


def mul(src: SparseTensor, other: Tensor | SparseTensor) -> SparseTensor:
    return src.mul(other)


def mul_(src: SparseTensor, other: Tensor | SparseTensor) -> SparseTensor:
    return src.mul_(other)


def add_nnz(src: SparseTensor, other: Tensor, layout: str | None = None) -> SparseTensor:
    return src.add_nnz(other, layout)


def add_nnz_(src: SparseTensor, other: Tensor, layout: str | None = None) -> SparseTensor:
    return src.add_nnz_(other, layout)


def mul_nnz(src: SparseTensor, other: Tensor, layout: str | None = None) -> SparseTensor:
    return src.mul_nnz(other, layout)


def mul_nnz_(src: SparseTensor, other: Tensor, layout: str | None = None) -> SparseTensor:
    return src.mul_nnz_(other, layout)


def narrow(src: SparseTensor, dim: int, start: int, length: int) -> SparseTensor:
    return src.narrow(dim, start, length)


def __narrow_diag__(
    src: SparseTensor, start: tuple[int, int], length: tuple[int, int]
) -> SparseTensor:
    return src.__narrow_diag__(start, length)


def select(src: SparseTensor, dim: int, idx: int) -> SparseTensor:
    return src.select(dim, idx)


def index_select(src: SparseTensor, dim: int, idx: Tensor) -> SparseTensor:
    return src.index_select(dim, idx)


def masked_select(src: SparseTensor, dim: int, mask: Tensor) -> SparseTensor:
    return src.masked_select(dim, mask)


def index_select_nnz(src: SparseTensor, idx: Tensor, layout: str | None = None) -> SparseTensor:
    return src.index_select_nnz(idx, layout)


def masked_select_nnz(src: SparseTensor, mask: Tensor, layout: str | None = None) -> SparseTensor:
    return src.masked_select_nnz(mask, layout)


def permute(src: SparseTensor, perm: Tensor) -> SparseTensor:
    return src.permute(perm)


def cat(tensors: list[SparseTensor], dim: int | tuple[int, int] | list[int]) -> SparseTensor:
    """Joins matrices along one axis, padding the other, or with `dim=(0, 1)` block-diagonally."""
    if isinstance(dim, int):
        dims = [dim]
    elif isinstance(dim, list):
        dims = dim
    else:
        dims = list(dim)
    storage = concatenate.cat([tensor.storage for tensor in tensors], dims)
    return tensors[0].from_storage(storage)


def sample(src: SparseTensor, num_neighbors: int, subset: Tensor | None = None) -> Tensor:
    return src.sample(num_neighbors, subset)


def sample_adj(
    src: SparseTensor, subset: Tensor, num_neighbors: int, replace: bool = False
) -> tuple[SparseTensor, Tensor]:
    return src.sample_adj(subset, num_neighbors, replace)


def random_walk(src: SparseTensor, start: Tensor, walk_length: int) -> Tensor:
    return src.random_walk(start, walk_length)


def saint_subgraph(src: SparseTensor, node_idx: Tensor) -> tuple[SparseTensor, Tensor]:
    return src.saint_subgraph(node_idx)


def partition(
    src: SparseTensor,
    num_parts: int,
    recursive: bool = False,
    weighted: bool = False,
    node_weight: Tensor | None = None,
    balance_edge: bool = False,
) -> tuple[SparseTensor, Tensor, Tensor]:
    return src.partition(num_parts, recursive, weighted, node_weight, balance_edge)


def reverse_cuthill_mckee(
    src: SparseTensor, is_symmetric: bool | None = None
) -> tuple[SparseTensor, Tensor]:
    return src.reverse_cuthill_mckee(is_symmetric)


def gcn_norm(
    adj: SparseTensor,
    improved: bool = False,
    add_self_loops: bool = True,
    dtype: torch.dtype | None = None,
) -> SparseTensor:
    """Returns D^-1/2 A D^-1/2, where D holds the row sums of A.

    With `add_self_loops`, the diagonal of A is first set to 1, or to 2 if `improved`. `dtype`
    defaults to that of floating values, else float32.
    """
    return adj.from_storage(normalize.gcn_norm(adj.storage, improved, add_self_loops, dtype))
