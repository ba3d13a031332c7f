from fastsparse._replaces.pyg_operators import random_walk, subgraph
from fastsparse._replaces.pyg_samplers import hetero_neighbor_sample, neighbor_sample

__all__ = ["hetero_neighbor_sample", "neighbor_sample", "random_walk", "subgraph"]
