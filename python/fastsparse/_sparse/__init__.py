"""Algorithms on sparse matrices. SparseTensor and SparseStorage delegate to them."""
