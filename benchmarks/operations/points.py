"""Searches in one cloud with the construction of their index, molecules, crystals and splines."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..harness.graphs import Setting
from ..harness.operation import OURS, Call, Contender, Operation, library, require
from . import clouds

K, NUM_SAMPLES, CUTOFF = 16, 4096, 5.0
# Features in and out, coordinates, and control points on each axis: as for meshes, and superpixels.
SPLINES = {"3-D 32x64": (32, 64, 3, 5), "2-D 32x32": (32, 32, 2, 5), "3-D 1x32": (1, 32, 3, 5)}
# SciPy's default tree, and the one that is quickest to build.
_TREES = {"median": {}, "midpoint": {"balanced_tree": False, "compact_nodes": False}}


def _cloud(shape: str, setting: Setting) -> Tensor:
    return clouds.cloud(shape, max(int(100_000 * setting.scale), 2 * K))


def _plane(width: int, setting: Setting) -> Tensor:
    return clouds.plane(max(int(100_000 * setting.scale), 2 * K), width)


def _tree(x: Any, form: str = "median") -> Any:
    return library("scipy.spatial").cKDTree(x, **_TREES[form])


def knn(name: str) -> Contender:
    return lambda x, _: lambda: library(name).knn(x, x, K)[1]


def knn_by_scipy(form: str, x: Tensor, _: int) -> Call:
    wide = x.double().numpy()
    return lambda: _tree(wide, form).query(wide, K, workers=torch.get_num_threads())[1]


def knn_by_pykdtree(x: Tensor, _: int) -> Call:
    tree = library("pykdtree.kdtree").KDTree
    return lambda: tree(x.numpy()).query(x.numpy(), K)[1]


def total_distance(x: Tensor, neighbors: Any) -> Tensor:
    """Ties and rounding may choose other neighbours, but hardly change this."""
    neighbors = torch.from_numpy(np.asarray(neighbors).astype(np.int64)).view(len(x), -1)
    return (x[neighbors] - x[:, None]).norm(dim=2).sum(1)


def _cloud_and_radius(shape: str, setting: Setting) -> tuple[Tensor, float]:
    """The radius gives 24 neighbours on average."""
    x, r = _cloud(shape, setting), 1e-4
    queries, radius = x[:: len(x) // 2000 + 1], library(OURS).radius
    while radius(x, queries, r, max_num_neighbors=None).size(1) < 25 * len(queries):
        r *= 1.05
    return x, r


def radius_by_us(subject: tuple[Tensor, float], _: int) -> Call:
    return lambda: torch.tensor(
        library(OURS).radius_graph(*subject, max_num_neighbors=None).size(1)
    )


def radius_by_scipy(form: str, subject: tuple[Tensor, float], _: int) -> Call:
    """It lists each pair in one direction only, and in no order."""
    wide, r = subject[0].double().numpy(), subject[1]
    return lambda: torch.tensor(2 * len(_tree(wide, form).query_pairs(r, output_type="ndarray")))


def _num_samples(x: Tensor) -> int:
    return min(NUM_SAMPLES, len(x) // 4)


def fps(name: str) -> Contender:
    return lambda x, _: (
        lambda: library(name).fps(x, ratio=(_num_samples(x) - 0.5) / len(x), random_start=False)
    )


def fps_by_buckets(height: int, x: Tensor, _: int) -> Call:
    require(len(x) > 4 << height)
    sample = library("fpsample").bucket_fps_kdline_sampling
    return lambda: sample(x.numpy(), _num_samples(x), height, start_idx=0)


def widest_gap(x: Tensor, samples: Any) -> Tensor:
    """fpsample starts at another point, so samples agree only in how well they cover."""
    return torch.tensor(_tree(x.numpy()[np.asarray(samples)]).query(x.numpy())[0].max())


def molecule_graphs(name: str) -> Contender:
    def prepare(subject: tuple[Tensor, Tensor], _: int) -> Call:
        pos, batch = subject
        return lambda: library(name).radius_graph(pos, CUTOFF, batch, batch_size=512)

    return prepare


def exact_molecule_degrees(subject: tuple[Tensor, Tensor], _: int) -> Tensor:
    atoms = subject[0].view(512, -1, 3).double()
    return (torch.cdist(atoms, atoms) < CUTOFF).sum(2).flatten() - 1


def _crystal(count: int, setting: Setting) -> tuple[Tensor, ...]:
    return tuple(
        each.to(setting.device) for each in clouds.crystal(max(int(count * setting.scale), 8))
    )


def _sheared_crystal(setting: Setting) -> tuple[Tensor, ...]:
    """Another cell of the same lattice, and so the same number of edges."""
    pos, cell = _crystal(1000, setting)
    return pos, cell.new_tensor([[1, 0, 0], [20, 1, 0], [0, 20, 1]]) @ cell


def periodic_by_us(crystal: tuple[Tensor, Tensor], _: int) -> Call:
    search = library(OURS).periodic_radius_graph
    return lambda: torch.tensor(len(search(crystal[0], CUTOFF, crystal[1])[1]))


def periodic_by_vesin(crystal: tuple[Tensor, Tensor], _: int) -> Call:
    require(crystal[0].is_cpu)
    search = library("vesin").NeighborList(cutoff=CUTOFF, full_list=True)
    pos, cell = (each.numpy() for each in crystal)
    return lambda: torch.tensor(len(search.compute(pos, cell, True, "PS", copy=False)[1]))


def spline_step(
    name: str, subject: tuple[str, Setting], _: int, dtype: torch.dtype = torch.float32
) -> Call:
    """The steps of PyG's SplineConv, forward and backward, on 5,000 nodes with 6 edges each."""
    (num_in, num_out, axes, size), setting, functions = (
        SPLINES[subject[0]],
        subject[1],
        library(name),
    )
    nodes, device = max(int(5000 * setting.scale), 2), setting.device

    def uniform(count: int, width: int) -> Tensor:
        return clouds.cloud("uniform", count, width).to(device, dtype)

    target = torch.arange(6 * nodes, device=device) // 6
    source = (target + (uniform(6 * nodes, 1)[:, 0].float() * 100).long()) % nodes
    pseudo, x = uniform(6 * nodes, axes), uniform(nodes, num_in).requires_grad_()
    weight = (
        uniform(size**axes * num_in, num_out).view(-1, num_in, num_out) - 0.5
    ).requires_grad_()
    spline = (
        torch.full([axes], size, device=device),
        torch.ones(axes, dtype=torch.uint8, device=device),
        1,
    )

    def step() -> Tensor:
        basis = functions.spline_basis(pseudo, *spline)
        messages = functions.spline_weighting(x.index_select(0, source), weight, *basis)
        out = x.new_zeros(nodes, num_out).index_add(0, target, messages)
        gradients = torch.autograd.grad(out.square().sum(), (x, weight))
        return torch.cat([each.flatten() / each.norm() for each in gradients])

    return step


def _of_each_shape(make: Callable[[str, Setting], Any]) -> dict[str, Callable[[Setting], Any]]:
    return {shape: functools.partial(make, shape) for shape in clouds.SHAPES}


def _by_scipy(contender: Callable[[str, Any, int], Call]) -> dict[str, Contender]:
    return {f"SciPy: {form}": functools.partial(contender, form) for form in _TREES}


def _on_a_cpu(contender: Contender) -> Callable[[tuple[Tensor, ...], int], Tensor]:
    """Only a GPU's result is new to it."""
    return lambda subject, width: contender(tuple(each.cpu() for each in subject), width)()


OPERATIONS = [
    Operation(
        "knn",
        (K,),
        {
            OURS: knn(OURS),
            **_by_scipy(knn_by_scipy),
            "pykdtree": knn_by_pykdtree,
            "torch_cluster": knn("torch_cluster"),
        },
        lambda x, _: total_distance(x, knn_by_scipy("midpoint", x, K)()),
        extract=total_distance,
        tolerance=1e-3,
        subjects={
            **_of_each_shape(_cloud),
            **{f"plane in {width}": functools.partial(_plane, width) for width in (12, 16)},
        },
        devices=("cpu",),
    ),
    Operation(
        "radius",
        (24,),
        {OURS: radius_by_us, **_by_scipy(radius_by_scipy)},
        lambda subject, _: radius_by_scipy("midpoint", subject, 0)(),
        subjects=_of_each_shape(_cloud_and_radius),
        devices=("cpu",),
    ),
    Operation(
        "fps",
        (1,),
        {
            OURS: fps(OURS),
            **{f"fpsample: height {h}": functools.partial(fps_by_buckets, h) for h in (7, 9)},
            "torch_cluster": fps("torch_cluster"),
        },
        None,
        extract=widest_gap,
        tolerance=0.05,
        subjects=_of_each_shape(_cloud),
        devices=("cpu",),
    ),
    Operation(
        "molecule_graphs",
        (1,),
        {name: molecule_graphs(name) for name in (OURS, "torch_cluster")},
        exact_molecule_degrees,
        extract=lambda _, edges: edges[0].bincount(),
        subjects={
            "512x20": lambda setting: tuple(
                each.to(setting.device) for each in clouds.molecules(512, 20)
            )
        },
    ),
    Operation(
        "periodic",
        (1,),
        {OURS: periodic_by_us, "vesin": periodic_by_vesin},
        _on_a_cpu(periodic_by_us),
        subjects={
            **{f"{n} atoms": functools.partial(_crystal, n) for n in (64, 1000, 30_000)},
            "1000 atoms, sheared": _sheared_crystal,
        },
    ),
    Operation(
        "splines",
        (1,),
        {name: functools.partial(spline_step, name) for name in (OURS, "torch_spline_conv")},
        lambda subject, _: spline_step(OURS, subject, 1, torch.float64)(),
        tolerance=1e-3,
        subjects={name: functools.partial(lambda *both: both, name) for name in SPLINES},
    ),
]
