"""torch_scatter's functions: broadcasting and `out=`, around the operators over groups."""
