from fastsparse._api.edge_lists import walk_edge_list as random_walk

__all__ = ["random_walk"]
