from fastsparse._dropin.pyg_operators import metis

__all__ = ["metis"]
