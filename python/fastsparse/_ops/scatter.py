"""Fake kernels and derivatives of the reductions over groups, and of gather."""

import torch
from torch import Tensor

from .derivatives import Derivative, differentiable
from .formulas import Formula
from .groups import Groups, batch_of_src
from .library import fake
from .product_gradient import product_of_others
from .shapes import along, averaged, resized, widened, with_zero_row


@fake("scatter_sum", "scatter_mean", "scatter_mul", "scatter_std", "scatter_logsumexp", "gather")
def _fake_resize(src: Tensor, dim: int, size: int, *_: object, **__: object) -> Tensor:
    return src.new_empty(resized(src.shape, dim, size))


@fake("scatter_min", "scatter_max")
def _fake_extremum(
    src: Tensor, dim: int, size: int, *_: object, **__: object
) -> tuple[Tensor, Tensor]:
    out = _fake_resize(src, dim, size)
    return out, torch.empty_like(out, dtype=torch.int64)


def _sum(grad: Tensor, groups: Groups) -> Tensor:
    return groups.spread(grad)


def _gather(grad: Tensor, groups: Groups) -> Tensor:
    # Here the rows of src are the groups.
    adjoint = groups._replace(size=groups.length)
    if not grad.is_complex():
        return adjoint.reduce("sum", grad)
    parts = torch.view_as_real(grad.resolve_conj())
    return torch.view_as_complex(adjoint._replace(dim=groups.dim % grad.dim()).reduce("sum", parts))


def _mean(grad: Tensor, groups: Groups) -> Tensor:
    return groups.spread(averaged(grad, groups.counts(grad.device), groups.dim))


def _extremum(grad: Tensor, groups: Groups, arg: Tensor) -> Tensor:
    # `arg` is the kernel's own, and repeats only in the added row.
    padded = grad.new_zeros(resized(groups.src_shape, groups.dim, groups.length + 1))
    return padded.scatter_(groups.dim, arg, grad).narrow(groups.dim, 0, groups.length)


def _extremum_tangent(tangent: Tensor, dim: int, arg: Tensor) -> Tensor:
    return with_zero_row(tangent, dim).gather(dim, arg)


def _logsumexp_partials(src: Tensor, groups: Groups, unbiased: bool | None) -> Tensor:
    return groups.reduce("softmax", src)


def _product_partials(src: Tensor, groups: Groups, unbiased: bool | None) -> Tensor:
    return product_of_others(src, groups)


def _std_partials(src: Tensor, groups: Groups, unbiased: bool | None) -> Tensor:
    wide = widened(src)
    std = groups.reduce("std" if unbiased else "biased_std", wide)
    freedom = (groups.counts(src.device) - (1 if unbiased else 0)).clamp(min=1).to(wide.dtype)
    divisor = std.masked_fill(std == 0, 1) * along(freedom + 1e-6, groups.dim, src.dim())
    # A constant group has the gradient 0, as in torch.std.
    scale = divisor.reciprocal().masked_fill(std == 0, 0)
    deviation = wide - groups.spread(groups.reduce("mean", wide))
    return (deviation * groups.spread(scale)).to(src.dtype)


def _from_partials(partials: Formula) -> Derivative:
    """The derivative of a reduction, given that of each group's result in each of its members."""

    def backward(grad: Tensor, src: Tensor, groups: Groups, unbiased: bool | None) -> Tensor:
        return groups.members_only(groups.spread(grad) * partials(src, groups, unbiased))

    def forward(tangent: Tensor, src: Tensor, groups: Groups, unbiased: bool | None) -> Tensor:
        return groups.reduce("sum", tangent * partials(src, groups, unbiased))

    return Derivative(backward, forward)


for _name, _derivative in {
    "gather": Derivative(_gather),
    "scatter_sum": Derivative(_sum),
    "scatter_mean": Derivative(_mean),
    "scatter_mul": _from_partials(_product_partials),
    "scatter_std": _from_partials(_std_partials),
    "scatter_logsumexp": _from_partials(_logsumexp_partials),
}.items():
    differentiable(_name, {"src": _derivative}, batch_rule=batch_of_src)

for _name in ["scatter_min", "scatter_max"]:
    differentiable(
        _name,
        {"src": Derivative(_extremum, _extremum_tangent)},
        outputs=("result", "arg"),
        batch_rule=batch_of_src,
    )
