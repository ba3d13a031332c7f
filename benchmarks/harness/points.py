"""The cases on clouds of points. Those that take a `library` run in either interpreter."""

import importlib
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from . import clouds, peer

K, NUM_SAMPLES, CUTOFF = 16, 4096, 5.0
# Features in and out, coordinates, and control points on each axis: as for meshes, and superpixels.
SPLINES = {"3-D 32x64": (32, 64, 3, 5), "2-D 32x32": (32, 32, 2, 5), "3-D 1x32": (1, 32, 3, 5)}

Call = Callable[[], Any]


def knn(library: Any, shape: str, count: int) -> Call:
    x = clouds.cloud(shape, count)
    return lambda: library.knn(x, x, K)[1]


def fps(library: Any, shape: str, count: int, num_samples: int = NUM_SAMPLES) -> Call:
    x = clouds.cloud(shape, count)
    return lambda: library.fps(x, ratio=(num_samples - 0.5) / count, random_start=False)


def molecule_graphs(library: Any) -> Call:
    pos, batch = clouds.molecules(512, 20)
    return lambda: library.radius_graph(pos, CUTOFF, batch, batch_size=512)


def spline_step(library: Any, name: str) -> Call:
    """The steps of PyG's SplineConv, forward and backward, on 5,000 nodes with 6 edges each."""
    num_in, num_out, axes, size = SPLINES[name]
    target = torch.arange(30_000) // 6
    source = (target + (clouds.cloud("uniform", 30_000, 1)[:, 0] * 100).long()) % 5000
    pseudo = clouds.cloud("uniform", 30_000, axes)
    x = clouds.cloud("uniform", 5000, num_in).requires_grad_()
    weight = clouds.cloud("uniform", size**axes * num_in, num_out).view(-1, num_in, num_out) - 0.5
    weight.requires_grad_()
    spline = torch.full([axes], size), torch.ones(axes, dtype=torch.uint8), 1

    def step() -> Tensor:
        basis = library.spline_basis(pseudo, *spline)
        messages = library.spline_weighting(x.index_select(0, source), weight, *basis)
        out = x.new_zeros(5000, num_out).index_add(0, target, messages)
        gradients = torch.autograd.grad(out.square().sum(), (x, weight))
        return torch.cat([each.flatten() / each.norm() for each in gradients])

    return step


def prepare_in_peer(package: str, case: Callable[..., Call], *arguments: Any) -> Any:
    """Returns the call's result as an array."""
    call = case(importlib.import_module(package), *arguments)
    peer.hold(call)
    return call().numpy()
