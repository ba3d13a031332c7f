"""The operators of `torch.ops.fastsparse`, as typed and scriptable functions.

The public functions are built on the operators in `torch.ops.fastsparse`. Those below have CPU,
CUDA and fake kernels, and differentiate to any order in their floating arguments. Tensors may have
any strides, and no argument is modified. Names that start with `_` are private.

Data may be float16, bfloat16, float32, float64, uint8 or any signed integer, unless an operator
says otherwise. No size may pass 2^58. With int32 indices, a result that needs more than 31 bits is
refused. An error's text starts with its kind: `[index]`, `[value]` or `[memory]`.

Product operators
-----------------

`rowptr` runs from 0 to the length of `col`. Columns may repeat and come in any order. `value` has
the dtype of `x`. It is None for ones, (nnz,) with `x` of shape (N,) or (..., N, K), or (nnz, H)
with `x` of shape (N, H, D). `cache` may be any tensor: the transpose that a gradient needs is then
kept while that tensor lives, and reused for equal indices. No result depends on it.

- `spmm_sum(rowptr, col, value, x, cache=None)` is `A @ x`.
- `spmm_mean(...)` divides that by each row's number of entries.
- `spmm_min(...)` and `spmm_max(...)` give the extremum of `value * x` and the winning entry, or 0
  and nnz for an empty row. The first entry wins a tie, and NaN is skipped beside numbers. They
  ignore `cache`.
- `spmm_transposed(rowptr, col, value, x, num_cols, cache=None)` is `A.t() @ x`.
- `sddmm(rowptr, col, a, b, heads=False, cache=None)` is `a[row] . b[col]` for each entry, summed
  over batches or kept for each head. Floating only.
- `attention(rowptr, col, q, k, v, additive, factor, dropout=0.0, seed=None, cache=None)` gives the
  result, and each row's and head's largest score and sum of exponentials. `factor` is the negative
  slope if `additive`, and else the scale. Additive `q` and `k` are float32, or float64 beside such
  a `v`. `seed` holds one int64, which alone decides the dropout mask. Or it is the mask itself:
  bool, (entries, heads), and true for a weight that is kept. Floating only.

Group operators
---------------

These start with `(src, dim, size, index, ptr=None, order=None)`, and reduce axis `dim` to `size`
groups. Give a 1-D `index`; or None and `size + 1` pointers, which may leave out both ends of the
axis; or `index` with the `ptr` and `order` of `group_index`.

- `scatter_sum` and `scatter_mul` give sums and products.
- `scatter_mean(..., floor=False)` truncates integers, or rounds them down.
- `scatter_min` and `scatter_max` give extrema and their positions, or 0 and `src.size(dim)` for an
  empty group.
- `scatter_std(..., unbiased=True)` and `scatter_logsumexp` give 0 for an empty group. Floating
  only.
- `scatter_softmax(..., log=False)` has the shape of `src`. Floating only.
- `gather` is the adjoint of `scatter_sum`, so here `size` counts the positions. Any dtype.

Index operators
---------------

- `index_sort(index, bound)` gives the stably sorted index, whose values lie in [0, bound), and the
  int64 permutation.
- `group_index(index, size)` gives `ptr` and `order`.
- `sort_entries(row, col, num_rows, num_cols)` gives `row`, `col` and the permutation, stably
  ordered by row and then column.
- `csr2csc(rowptr, col, num_cols, int32=False)` gives `colptr`, `row` and the permutation.
- `ind2ptr(index, size)` and `ptr2ind(ptr, length)` give pointers from a sorted index, and the
  reverse.

Diagonal operators
------------------

The diagonal is the positions (r, r + offset). Values may have any dtype and any dense axes. An edit
drops every entry on the diagonal, and returns `(value, rowptr, col)`. Without values the first is
empty, and a diagonal other than the default is refused, as is a `fill_value` that integer values
cannot hold.

- `remove_diag(rowptr, col, value, num_cols, offset=0)` only drops them.
- `fill_diag(..., fill_value=1.0)` and `set_diag(..., diagonal=None)` then add one entry for each
  position.
- `get_diag(rowptr, col, value, num_cols, offset=0)` sums the entries at each position. It is
  composed of other operators in Python.
"""

# Each module holds an operator's wrapper, its fake kernel and its derivatives, and registers them
# when it is imported. Operators that differentiate into each other share a module.
from .._runtime.loader import load
from .registration.cuda_graphs import tag_operators_that_wait

load()
tag_operators_that_wait()
