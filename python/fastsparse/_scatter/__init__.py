"""torch_scatter's functions: broadcasting and `out=`, around the operators over groups.

A scatter reduces `src` along `dim`, and `index` gives the group of each position. A 1-D index lines
up with `dim`. One of higher rank lines up from the left, and its axes of size 1 expand. Giving
`dim_size`, the number of groups, saves a wait for the GPU.

- An empty group gives 0, or 1 in a product.
- `out` sets the number of groups, and what it holds takes part. It is added to a sum (also to a
  mean's, without being counted), multiplies a product, and competes in a minimum or maximum.
  Gradients reach it too.
- A function for the minimum or maximum returns `(out, arg)`, the values and their positions. The
  first of equal elements wins and takes the whole gradient. NaN is skipped, unless the group holds
  nothing else.
- `scatter_sum` also takes bool and complex `src`. `scatter_std` adds 1e-6 to its divisor.

The `segment` and `gather` functions are for groups that lie in consecutive runs, along the last
axis of `index` or `indptr`. Their `reduce` is 'sum', 'add', 'mean', 'min' or 'max', and their
integer means round towards zero.
"""
