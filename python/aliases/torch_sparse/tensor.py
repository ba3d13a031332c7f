from fastsparse import SparseTensor
from fastsparse._replaces.functions import from_scipy, to_scipy
from fastsparse.storage import SparseStorage, get_layout

__all__ = ["SparseStorage", "SparseTensor", "from_scipy", "get_layout", "to_scipy"]
