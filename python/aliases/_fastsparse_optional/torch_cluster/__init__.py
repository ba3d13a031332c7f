"""torch_cluster's names, served by fastsparse unless the original is installed."""

from _fastsparse_aliases import give_way

if not give_way(__name__):
    from fastsparse._replaces import cluster_operators as _operators
    from fastsparse._replaces import namespace as _namespace

    # As in the original, a function takes the place of a submodule with its name.
    from . import typing  # noqa: F401
    from .fps import fps
    from .graclus import graclus_cluster
    from .grid import grid_cluster
    from .knn import knn, knn_graph
    from .nearest import nearest
    from .radius import radius, radius_graph
    from .rw import random_walk
    from .sampler import neighbor_sampler

    _namespace.define("torch_cluster", _operators.KERNELS)

    __version__ = "1.6.3"
    __all__ = [
        "__version__",
        "fps",
        "graclus_cluster",
        "grid_cluster",
        "knn",
        "knn_graph",
        "nearest",
        "neighbor_sampler",
        "radius",
        "radius_graph",
        "random_walk",
    ]
