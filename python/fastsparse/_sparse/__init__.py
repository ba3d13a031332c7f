"""The algorithms behind SparseTensor, as scriptable functions over its storage."""
