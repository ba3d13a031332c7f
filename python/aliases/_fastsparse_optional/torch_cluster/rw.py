from fastsparse._cluster.graphs import walk_edge_list as random_walk

__all__ = ["random_walk"]
