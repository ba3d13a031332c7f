from fastsparse import from_scipy, from_torch_sparse, to_scipy
from fastsparse._replaces.decompositions import to_torch_sparse

__all__ = ["from_scipy", "from_torch_sparse", "to_scipy", "to_torch_sparse"]
