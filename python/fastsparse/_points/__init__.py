"""Neighbour search, point sampling, clustering and walks: what torch_cluster offers, and more.

Points are the rows of a matrix of any real dtype. A `batch` gives each row's example, and must
ascend. It is (N,) or (N, 1), of any real dtype; a floating one must hold whole numbers, and
checking that breaks a compiled graph. A search in several examples needs both `batch_x` and
`batch_y`. Give a stack of clouds (B, N, D) as `x.flatten(0, 1)`, with
`batch = torch.arange(B).repeat_interleave(N)`. A radius `r` may be a tensor, and gets no gradient.

- A search is exact: it equals a scan of all pairs. Of two points at one distance, that with the
  lower index is the nearer. Distances are float32, or float64 for float64 and integer points and in
  periodic cells.
- On a CPU, an example of at least max(256, 16 x 2^D) points in D <= 16 coordinates is searched
  through a tree. From 4,096 points and queries on, so is one of any width where a tree prunes, as
  for points in clumps or near a surface. Anything else is scanned, in quadratic time.
- Beside its tree, a search on a CPU needs 20 bytes for each pair. It first estimates their number
  from a sample. A result that is clearly too large for the machine, the container or `ulimit`
  raises `torch.OutOfMemoryError` at once, with that number.
- These raise `ValueError`: an unsorted batch, a batch of several examples for one side only, a
  stack of clouds, a coordinate that is not finite, a point outside a given grid, a negative radius
  and a singular cell. On a GPU, a later call may raise it.
- There must be fewer than 2^31 points. Squared distances must fit their type, so distances outside
  10^-19 to 10^19 need float64 points.
- Random choices follow `torch.manual_seed`.

Periodic cells
--------------

A cell may be triclinic, partly periodic, and smaller than `r`. A pair counts if
`pos[j] - pos[i] + shift @ cell`, in float64, is shorter than `r`. So rounding can split a shell at
exactly `r`, but the graph stays symmetric while coordinates are below 10^11 `r`. The search takes a
reduced cell of the same lattice, so a shear costs little; shifts count the vectors of the given
cell. A cell whose volume is below 10^-6 of the product of its lengths counts as singular. There
must be fewer than 2^30 periodic images.
"""
