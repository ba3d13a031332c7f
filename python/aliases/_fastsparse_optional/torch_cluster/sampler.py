from fastsparse import neighbor_sampler

__all__ = ["neighbor_sampler"]
