"""Orders and partitions of the nodes of a graph."""
