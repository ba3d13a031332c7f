from fastsparse._replaces.pyg_operators import metis

__all__ = ["metis"]
