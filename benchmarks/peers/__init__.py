"""Bindings of the sparse libraries that PyTorch does not expose."""
