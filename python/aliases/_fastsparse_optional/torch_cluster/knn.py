from fastsparse import knn, knn_graph

__all__ = ["knn", "knn_graph"]
