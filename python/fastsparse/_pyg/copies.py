"""PyG's backward passes read copies, so its users may edit inputs and results in place."""

from torch import Tensor

from .._ops.registration.derivatives import is_recorded


def copy_if_recorded(tensor: Tensor, *others: Tensor | None) -> Tensor:
    """For a tensor that our backward pass reads if it or one of the others needs a gradient."""
    return tensor.clone() if is_recorded(tensor, *others) else tensor
