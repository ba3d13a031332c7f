from fastsparse import radius, radius_graph

__all__ = ["radius", "radius_graph"]
