"""Puts the float32 products of eager PyTorch on oneDNN, as MKL can be slow on AMD's processors.

The kernels of `mm` and `addmm` are replaced, so autograd is PyTorch's own, to any order. A shape on
which MKL is quicker stays there. That is usual for the gradient of a weight.
"""

import contextlib
import functools
import timeit
import warnings
from collections.abc import Iterator

import torch
from torch import Tensor

# Longer axes are cut to this for the trial of the two libraries.
_LONGEST = 16_384


def _onednn(a: Tensor, b: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(a, b.t(), bias, "none", [], "")


@functools.cache
def _wins_trial(m: int, k: int, n: int, is_transposed: bool) -> bool:
    a, b = torch.ones(k, m).t() if is_transposed else torch.ones(m, k), torch.ones(k, n)
    calls = (lambda: _onednn(a, b), lambda: torch.mm(a, b, out=a.new_empty(0)))
    onednn, mkl = torch.tensor(
        [[timeit.timeit(call, number=1) for call in calls] for _ in range(5)]
    ).amin(0)
    return bool(onednn < mkl)


def _is_quicker(a: Tensor, b: Tensor) -> bool:
    sizes = [min(size, _LONGEST) for size in (*a.shape, b.size(1))]
    return a.dtype == torch.float32 and all(sizes) and _wins_trial(*sizes, not a.is_contiguous())


# The overloads with `out` are still PyTorch's.
def _mm(a: Tensor, b: Tensor) -> Tensor:
    return _onednn(a, b) if _is_quicker(a, b) else torch.mm(a, b, out=a.new_empty(0))


def _addmm(bias: Tensor, a: Tensor, b: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    if beta == alpha == 1 and bias.shape == b.shape[1:] and _is_quicker(a, b):
        return _onednn(a, b, bias)
    return torch.addmm(bias, a, b, beta=beta, alpha=alpha, out=a.new_empty(0))


@contextlib.contextmanager
def products() -> Iterator[None]:
    """Also a decorator."""
    with torch.library._scoped_library("aten", "IMPL") as library:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
            library.impl("mm", _mm, "CPU")
            library.impl("addmm", _addmm, "CPU")
        yield
