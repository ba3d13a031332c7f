"""SparseTensor's methods as free functions, which is how scripted PyG layers call them.

Except for `cat` and `gcn_norm`, each is the method of the same name, with the matrix first.
"""

# Annotations are not postponed here, as TorchScript could then not read the overloads.
import torch
from torch import Tensor

from .._runtime.arguments import integer
from .._runtime.torchscript import overload
from .._sparse import concatenate, normalize
from ..tensor import SparseTensor


def checked(value: SparseTensor, name: str) -> SparseTensor:
    if not torch.jit.is_scripting():
        if not isinstance(value, SparseTensor):
            raise TypeError(
                f"{name} must be a SparseTensor, not {type(value).__name__}; "
                "SparseTensor.from_edge_index and from_dense make one"
            )
    return value


@overload
def matmul(src: SparseTensor, other: Tensor, reduce: str = "sum") -> Tensor: ...


@overload
def matmul(src: SparseTensor, other: SparseTensor, reduce: str = "sum") -> SparseTensor: ...


def matmul(
    src: SparseTensor, other: Tensor | SparseTensor, reduce: str = "sum"
) -> Tensor | SparseTensor:
    """(M, N) times a dense (..., N, F) or a sparse (N, P); see `SparseTensor.spmm` and `spspmm`."""
    if isinstance(other, SparseTensor):
        return checked(src, "src").spspmm(other, reduce)
    else:  # noqa: RET505 - TorchScript compiles only the branch of its overload
        return checked(src, "src").spmm(other, reduce)


def t(src: SparseTensor) -> SparseTensor:
    """The (N, M) transpose."""
    return checked(src, "src").t()


def remove_diag(src: SparseTensor, k: int = 0) -> SparseTensor:
    """The matrix without its entries at the positions (r, r + k)."""
    return checked(src, "src").remove_diag(k)


def set_diag(src: SparseTensor, values: Tensor | None = None, k: int = 0) -> SparseTensor:
    """Replaces the D elements (r, r + k) with `values` (D, ...), by default with ones."""
    return checked(src, "src").set_diag(values, k)


def fill_diag(src: SparseTensor, fill_value: float, k: int = 0) -> SparseTensor:
    """`set_diag` with one number for every element."""
    return checked(src, "src").fill_diag(fill_value, k)


def get_diag(src: SparseTensor, k: int = 0) -> Tensor:
    """The D elements (r, r + k) of `to_dense()`, as (D, ...)."""
    return checked(src, "src").get_diag(k)


def sum(src: SparseTensor, dim: int | None = None) -> Tensor:
    """The sum of the entries: (M, ...) for `dim` 1, (N, ...) for `dim` 0, and () for None."""
    return checked(src, "src").sum(dim)


def mean(src: SparseTensor, dim: int | None = None) -> Tensor:
    """The mean of the stored entries, in the shapes of `sum`."""
    return checked(src, "src").mean(dim)


def min(src: SparseTensor, dim: int | None = None) -> Tensor:
    """The least stored entry, in the shapes of `sum`."""
    return checked(src, "src").min(dim)


def max(src: SparseTensor, dim: int | None = None) -> Tensor:
    """The greatest stored entry, in the shapes of `sum`."""
    return checked(src, "src").max(dim)


def add(src: SparseTensor, other: Tensor | SparseTensor) -> SparseTensor:
    """Adds an (M, 1) or (1, N) tensor to the entries, or merges in those of a matrix."""
    return checked(src, "src").add(other)


def add_(src: SparseTensor, other: Tensor | SparseTensor) -> SparseTensor:
    """`add` in place."""
    return checked(src, "src").add_(other)


def mul(src: SparseTensor, other: Tensor | SparseTensor) -> SparseTensor:
    """Scales by an (M, 1) or (1, N) tensor, or keeps the positions shared with a matrix."""
    return checked(src, "src").mul(other)


def mul_(src: SparseTensor, other: Tensor | SparseTensor) -> SparseTensor:
    """`mul` in place."""
    return checked(src, "src").mul_(other)


def add_nnz(src: SparseTensor, other: Tensor | float, layout: str | None = None) -> SparseTensor:
    """Adds `other`, which broadcasts to (nnz, ...) and is in the order of `layout`."""
    return checked(src, "src").add_nnz(other, layout)


def add_nnz_(src: SparseTensor, other: Tensor | float, layout: str | None = None) -> SparseTensor:
    """`add_nnz` in place."""
    return checked(src, "src").add_nnz_(other, layout)


def mul_nnz(src: SparseTensor, other: Tensor | float, layout: str | None = None) -> SparseTensor:
    """Scales by `other`, which broadcasts to (nnz, ...) and is in the order of `layout`."""
    return checked(src, "src").mul_nnz(other, layout)


def mul_nnz_(src: SparseTensor, other: Tensor | float, layout: str | None = None) -> SparseTensor:
    """`mul_nnz` in place."""
    return checked(src, "src").mul_nnz_(other, layout)


def narrow(src: SparseTensor, dim: int, start: int, length: int) -> SparseTensor:
    """The `length` positions of axis `dim` from `start` on. The other sizes stay."""
    return checked(src, "src").narrow(dim, start, length)


def __narrow_diag__(
    src: SparseTensor, start: tuple[int, int], length: tuple[int, int]
) -> SparseTensor:
    """One block of a block-diagonal matrix. Both arguments are (rows, columns)."""
    return checked(src, "src").__narrow_diag__(start, length)


def select(src: SparseTensor, dim: int, idx: int) -> SparseTensor:
    """One position of axis `dim`, which is kept with size 1."""
    return checked(src, "src").select(dim, idx)


def index_select(src: SparseTensor, dim: int, idx: Tensor) -> SparseTensor:
    """The positions `idx` (L,) of axis `dim`, whose size becomes L. They may repeat."""
    return checked(src, "src").index_select(dim, idx)


def masked_select(src: SparseTensor, dim: int, mask: Tensor) -> SparseTensor:
    """The positions of axis `dim` at which `mask` (size(dim),) is True."""
    return checked(src, "src").masked_select(dim, mask)


def index_select_nnz(src: SparseTensor, idx: Tensor, layout: str | None = None) -> SparseTensor:
    """Keeps the entries `idx` (L,), counted in the order of `layout`. The sizes stay."""
    return checked(src, "src").index_select_nnz(idx, layout)


def masked_select_nnz(src: SparseTensor, mask: Tensor, layout: str | None = None) -> SparseTensor:
    """Keeps the entries that `mask` (nnz,) marks, in the order of `layout`. The sizes stay."""
    return checked(src, "src").masked_select_nnz(mask, layout)


def permute(src: SparseTensor, perm: Tensor) -> SparseTensor:
    """`src[perm, perm]` for a square matrix and `perm` (M,)."""
    return checked(src, "src").permute(perm)


def cat(tensors: list[SparseTensor], dim: int | tuple[int, int] | list[int]) -> SparseTensor:
    """Joins matrices along one axis, padding the other, or with `dim=(0, 1)` block-diagonally.

    Along a dense axis the patterns must be equal. The result has values if any part has.

    >>> cat([SparseTensor.eye(2), SparseTensor.eye(3)], dim=0).sizes()
    [5, 3]
    """
    if not torch.jit.is_scripting():
        if not isinstance(tensors, (list, tuple)):
            raise TypeError(f"tensors must be a list, not {type(tensors).__name__}")
        dim = dim if isinstance(dim, (list, tuple)) else integer(dim, "dim")
    if isinstance(dim, int):
        dims = [dim]
    elif isinstance(dim, list):
        dims = dim
    else:
        dims = list(dim)
    parts = [checked(tensor, "each of tensors").storage._matrix for tensor in tensors]
    matrix = concatenate.cat(parts, dims)
    return tensors[0]._of(matrix)


def sample(src: SparseTensor, num_neighbors: int, subset: Tensor | None = None) -> Tensor:
    """Columns drawn with replacement for each row, or each of `subset`: (S, num_neighbors)."""
    return checked(src, "src").sample(num_neighbors, subset)


def sample_adj(
    src: SparseTensor, subset: Tensor, num_neighbors: int, replace: bool = False
) -> tuple[SparseTensor, Tensor]:
    """An (S, C) sample of the rows `subset` (S,), and the node behind each column, (C,)."""
    return checked(src, "src").sample_adj(subset, num_neighbors, replace)


def random_walk(
    src: SparseTensor, start: Tensor, walk_length: int, p: float = 1.0, q: float = 1.0
) -> Tensor:
    """The nodes visited from each of `start` (S,), as (S, walk_length + 1)."""
    return checked(src, "src").random_walk(start, walk_length, p, q)


def saint_subgraph(src: SparseTensor, node_idx: Tensor) -> tuple[SparseTensor, Tensor]:
    """The (S, S) subgraph among `node_idx` (S,), and the number here of each of its entries."""
    return checked(src, "src").saint_subgraph(node_idx)


def partition(
    src: SparseTensor,
    num_parts: int,
    recursive: bool = False,
    weighted: bool = False,
    node_weight: Tensor | None = None,
    balance_edge: bool = False,
) -> tuple[SparseTensor, Tensor, Tensor]:
    """The matrix ordered by METIS part, the pointers (num_parts + 1,) and the order (M,)."""
    return checked(src, "src").partition(num_parts, recursive, weighted, node_weight, balance_edge)


def reverse_cuthill_mckee(
    src: SparseTensor, is_symmetric: bool | None = None
) -> tuple[SparseTensor, Tensor]:
    """The symmetrised matrix in an order that narrows its band, and that order (M,)."""
    return checked(src, "src").reverse_cuthill_mckee(is_symmetric)


def gcn_norm(
    adj: SparseTensor,
    improved: bool = False,
    add_self_loops: bool = True,
    dtype: torch.dtype | None = None,
) -> SparseTensor:
    """Returns D^-1/2 A D^-1/2 for an (N, N) matrix A, where D holds its row sums.

    With `add_self_loops`, the diagonal of A is first set to 1, or to 2 if `improved`. `dtype`
    defaults to that of floating values, else float32.

    >>> gcn_norm(SparseTensor.from_edge_index(torch.tensor([[0, 1], [1, 0]]))).to_dense()
    tensor([[0.5000, 0.5000],
            [0.5000, 0.5000]])
    """
    matrix = checked(adj, "adj").storage._matrix
    return adj._of(normalize.gcn_norm(matrix, improved, add_self_loops, dtype))
