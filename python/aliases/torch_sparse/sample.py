from fastsparse import sample, sample_adj

__all__ = ["sample", "sample_adj"]
