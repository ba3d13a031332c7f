"""Neighbour search, point sampling, clustering and walks: what torch_cluster offers, and more."""
