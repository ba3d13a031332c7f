"""A graph's indices, and all that is derived from them.

A SparseTensor has a `Plan`, which its copies reach through one `SharedPlan`. A caller can write
what `row()`, `rowptr()` and `col()` have lent, until it lets go of that, or the buffers of a
SparseModule. An index that a fused layer reads has an `IndexPlan`, which is found by the tensor's
storage. SortedEdges and SortedIndex lend nothing.

Comparing indices costs 10% to 30% of a product with 16 to 64 features. So on a CPU a lent tensor is
a copy-on-write clone, and is known to be equal while it shares the plan's memory. Autograd nodes
and traced, scripted or exported holders keep the plan of their time. Compiled code and CUDA graphs
cannot compare, and copy the lent tensors at each run instead.
"""
