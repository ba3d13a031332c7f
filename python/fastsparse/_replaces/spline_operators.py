"""`torch.ops.torch_spline_conv`."""

from collections.abc import Callable
from typing import Any

from .._points.splines import spline_basis, spline_weighting

KERNELS: dict[str, Callable[..., Any]] = {
    "spline_basis(Tensor pseudo, Tensor kernel_size, Tensor is_open_spline, int degree)"
    " -> (Tensor, Tensor)": spline_basis,
    "spline_weighting(Tensor x, Tensor weight, Tensor basis, Tensor weight_index)"
    " -> Tensor": spline_weighting,
}
