from fastsparse import SparseStorage
from fastsparse.storage import get_layout

__all__ = ["SparseStorage", "get_layout"]
