"""The rule for indices that a caller can still write, and a plan has a copy of."""

from torch import Tensor

from .._ops.compare import require_unedited, same_indices
from .._runtime.torch_private import version_of


def is_unedited(index: Tensor, version: int, copy: Tensor) -> bool:
    """Whether `index` still equals the `copy` that was made of it at that version.

    No version counts an edit through NumPy or `.data`, so the two are compared in full. To spare a
    GPU the wait, its version answers, and the device reports a difference as it does a bad index.
    """
    if copy.dim() == 2 and not copy.is_contiguous():  # the operators would copy it
        return all(is_unedited(row, version, copy[i]) for i, row in enumerate(index))
    if not index.is_cuda or index.is_inference():  # which has no version
        return same_indices(index, copy)
    if version_of(index) != version:
        return False
    require_unedited(index, copy)
    return True
