"""The B-spline basis, in torch's elementwise operators, which differentiate and fuse.

Edges lie along the last axis until the end, as torch vectorises only along that one.
"""

from __future__ import annotations

import torch
from torch import Tensor

from ..._runtime.arguments import integer, require_tensor
from ..._runtime.modes import can_keep
from .checks import columns, require_index, require_layout


def _check_spline(pseudo: Tensor, kernel_size: Tensor, is_open_spline: Tensor, degree: int) -> None:
    require_index(kernel_size, "kernel_size")
    require_tensor(is_open_spline, "is_open_spline")
    if pseudo.size(1) == 0:
        raise ValueError(f"pseudo has shape {list(pseudo.shape)}, but an edge needs a coordinate")
    require_layout(kernel_size, "kernel_size", [pseudo.size(1)], pseudo.device)
    require_layout(is_open_spline, "is_open_spline", [pseudo.size(1)], pseudo.device)
    if degree < 1 or degree > 3:
        raise ValueError(f"degree is {degree}, but it must be 1, 2 or 3")
    if kernel_size.is_cpu and can_keep(kernel_size):
        smallest = int(kernel_size.min())
        if smallest < 1:
            raise ValueError(f"kernel_size holds {smallest}, but each size must be at least 1")


def _blending_factors(t: Tensor, degree: int) -> Tensor:
    """(D, E) to (D, degree + 1, E): the pieces of the uniform B-spline, at t in [0, 1)."""
    rest = 1 - t
    if degree == 1:
        pieces = [rest, t]
    elif degree == 2:
        pieces = [rest * rest / 2, 0.5 + rest * t, t * t / 2]
    else:
        pieces = [
            rest**3 / 6,
            2 / 3 - t * t * (1 - t / 2),
            2 / 3 - rest * rest * (1 - rest / 2),
            t**3 / 6,
        ]
    return torch.stack(pieces, 1)


def _control_points(
    knot: Tensor, sizes: Tensor, has_ends: Tensor, degree: int
) -> tuple[Tensor, Tensor]:
    """(D, E) to (D, degree + 1, E): the points from each knot on, times their axis's stride.

    Also whether each exists. One beyond the end of its axis still gets a valid number.
    """
    first = knot.nan_to_num(0.0, 0.0, 0.0).clamp(-1e18, 1e18).long().unsqueeze(1)
    steps = torch.arange(degree + 1, device=knot.device).unsqueeze(1)
    sizes = sizes.view(-1, 1, 1)
    strides = sizes.cumprod(0) // sizes
    points = first + steps
    wrapped = points.remainder(sizes)
    exist = (wrapped == points) | ~has_ends.view(-1, 1, 1)
    return wrapped * strides, exist


def spline_basis(
    pseudo: Tensor, kernel_size: Tensor, is_open_spline: Tensor, degree: int = 1
) -> tuple[Tensor, Tensor]:
    """The B-splines that cover each edge's coordinates: their values, and their numbers.

    pseudo is (E, D), in [0, 1]. kernel_size (D,) counts the control points on each axis, and
    is_open_spline (D,) is zero where an axis is periodic. `degree` is 1, 2 or 3. Both results are
    (E, (degree + 1) ** D), and axis 0 varies fastest in their columns and in the numbers.

    Outside [0, 1] a periodic axis repeats, and the splines of an open one fade to zero. A
    coordinate that is not finite gives NaN values.

    >>> spline_basis(torch.tensor([[0.3125]]), torch.tensor([5]), torch.tensor([True]), 1)
    (tensor([[0.7500, 0.2500]]), tensor([[1, 2]]))
    """
    pseudo = columns(pseudo, "pseudo", "[E, D]")
    degree = integer(degree, "degree")
    _check_spline(pseudo, kernel_size, is_open_spline, degree)

    dtype = torch.promote_types(pseudo.dtype, torch.float32)
    intervals = (kernel_size - degree * (is_open_spline != 0)).to(dtype)
    # Sizes that could not be read for the check give NaN, and never a division by zero.
    intervals = intervals.masked_fill(kernel_size < 1, float("nan"))
    position = pseudo.t().contiguous() * intervals.unsqueeze(1)
    knot = position.detach().floor()
    has_ends = (is_open_spline != 0) & (kernel_size > degree)
    points, exist = _control_points(knot, kernel_size.clamp(min=1), has_ends, degree)
    factors = (_blending_factors(position - knot, degree) * exist).unbind(0)

    basis, weight_index = factors[0], points[0]
    for axis in range(1, len(factors)):
        basis = (factors[axis].unsqueeze(1) * basis).flatten(0, 1)
        weight_index = (points[axis].unsqueeze(1) + weight_index).flatten(0, 1)
    return basis.t().contiguous().to(pseudo.dtype), weight_index.t().contiguous()
