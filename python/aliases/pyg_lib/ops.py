# PyG calls whatever it finds here. With `segment_matmul`, RGCNConv would take other means, and with
# `index_sort` or `softmax_csr` it would leave paths that work.
from fastsparse import grid_cluster, spline_basis, spline_weighting
from fastsparse._replaces.cluster_operators import nearest
from fastsparse._replaces.pyg_functions import knn, radius
from fastsparse._replaces.pyg_operators import edge_sample, fps, graclus_cluster

__all__ = [
    "edge_sample",
    "fps",
    "graclus_cluster",
    "grid_cluster",
    "knn",
    "nearest",
    "radius",
    "spline_basis",
    "spline_weighting",
]
