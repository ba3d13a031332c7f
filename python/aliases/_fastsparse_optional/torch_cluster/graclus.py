from fastsparse import graclus_cluster

__all__ = ["graclus_cluster"]
