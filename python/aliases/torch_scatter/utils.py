from fastsparse._scatter.broadcasting import broadcast

__all__ = ["broadcast"]
