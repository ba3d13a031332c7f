from fastsparse import saint_subgraph

__all__ = ["saint_subgraph"]
