"""Adds the fake, autograd and torch.func keys to the operators in `torch.ops.fastsparse`.

The rest of the package calls the operators through `calls`.
"""

from .._native import load

load()

from . import attention, diagonal, indices, scatter, softmax, spmm, spspmm, transpose, walk  # noqa: E402, F401
