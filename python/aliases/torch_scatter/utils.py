from fastsparse._scatter.grouping import broadcast

__all__ = ["broadcast"]
