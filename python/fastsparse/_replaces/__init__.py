"""What only the `torch_sparse` and `torch_scatter` alias packages expose."""
