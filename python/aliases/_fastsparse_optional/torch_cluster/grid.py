from fastsparse import grid_cluster

__all__ = ["grid_cluster"]
