"""Samplers, partitions and orderings of graphs."""
