"""Times a training step of whole potentials on energies and forces, which takes second derivatives.

The neighbour list is a new tensor at every step. "eager" and "oneDNN" are the times of PyTorch, and
of PyTorch with its products on oneDNN, over ours. "memory" is PyTorch's peak over ours, and "error"
is that of our forces against a finite difference in float64.
"""

import argparse
import copy
import functools
from collections.abc import Callable
from statistics import geometric_mean
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import Module
from torch.nn.functional import mse_loss

import fastsparse

from ..harness.graphs import features
from ..harness.memory import with_peak_bytes
from ..harness.operation import OURS
from ..harness.options import add_device
from ..peers import onednn
from . import pyg
from .potentials import CUTOFF, ELEMENTS, POTENTIALS
from .pyg import ONEDNN

EAGER = "eager"
# An atom has about 30 neighbours in a bar this many atoms thick.
SIDE, SPACING = 10, 2.3
GROWTH = 10


class System(NamedTuple):
    z: Tensor
    pos: Tensor
    edge_index: Tensor
    batch: Tensor


def bar(num_atoms: int, device: torch.device) -> System:
    """A rattled cubic lattice, numbered at random. It grows in length, so the degree levels off."""
    site = torch.randperm(num_atoms, generator=torch.Generator().manual_seed(0))
    lattice = torch.stack([site // SIDE**2, site // SIDE % SIDE, site % SIDE], dim=1)
    pos = SPACING * lattice + features(num_atoms, 3)
    edge_index = fastsparse.radius_graph(pos, CUTOFF, max_num_neighbors=128)
    tensors = 1 + site % (ELEMENTS - 1), pos, edge_index, torch.zeros_like(site)
    return System(*(each.to(device) for each in tensors))


def energy_and_forces(model: Module, system: System) -> tuple[Tensor, Tensor]:
    z, pos, edge_index, batch = (each.clone() for each in system)  # tensors that we have not seen
    energy = model(z, pos.requires_grad_(), edge_index, batch)
    return energy, -torch.autograd.grad(energy.sum(), pos, create_graph=True)[0]


def training_step(model: Module, system: System) -> pyg.Step:
    """The rate is zero, so that all contenders keep the same weights."""
    model = copy.deepcopy(model)
    optimizer = torch.optim.Adam(model.parameters(), lr=0)
    target = features(*system.pos.shape, seed=1, device=system.pos.device)

    def step() -> list[Tensor]:
        optimizer.zero_grad()
        energy, forces = energy_and_forces(model, system)
        per_atom = energy / len(forces)
        (per_atom.square().mean() + 10 * mse_loss(forces, target)).backward()
        optimizer.step()
        gradients = (each.grad for each in model.parameters() if each.grad is not None)
        return [per_atom.detach(), forces.detach(), *gradients]

    return step


def error_of_forces(model: Module, system: System) -> float:
    """The relative error of the slope along the forces, which is their norm."""
    model, system = copy.deepcopy(model).double(), system._replace(pos=system.pos.double())
    forces = energy_and_forces(model, system)[1].detach()
    length = 1e-4
    shift = length * forces / forces.norm()
    with torch.no_grad():
        behind, ahead = (model(*system._replace(pos=system.pos + each)) for each in (-shift, shift))
    return abs(float((behind - ahead).sum() / (2 * length) / forces.norm()) - 1)


def compare(title: str, model: Module, options: argparse.Namespace) -> dict[str, float]:
    system = bar(options.atoms, options.device)
    steps = {contender: training_step(model, system) for contender in (EAGER, OURS)}
    pyg.switch_to(EAGER)
    results, peaks = {}, {}
    if options.device.type == "cpu":
        steps[ONEDNN] = onednn.products()(training_step(model, system))
        results[ONEDNN] = steps[ONEDNN]()
    else:
        steps[EAGER]()  # cuBLAS takes its workspace
    for contender in (EAGER, OURS):
        pyg.switch_to(contender)
        results[contender], peaks[contender] = with_peak_bytes(steps[contender], options.device)
    for contender, result in results.items():
        if not pyg.agree(result, results[EAGER]):
            raise SystemExit(f"{title}: the results of {contender} disagree with eager PyTorch's")
    if not (error := error_of_forces(model, system)) < 1e-5:
        raise SystemExit(f"{title}: the forces are {error:.1e} off a finite difference")

    seconds = pyg.median_seconds(steps, 0.1, options.rounds, options.device)
    ratios = {peer: seconds[peer] / seconds[OURS] for peer in steps if peer != OURS}
    ratios["memory"] = peaks[EAGER] / peaks[OURS]
    cells = {"our ms": f"{seconds[OURS] * 1e3:.0f}", "our MB": f"{peaks[OURS] / 1e6:.0f}"}
    _show(title, ratios, cells | {"error": f"{error:.0e}"})
    return ratios


def largest_that_fits(peak_of: Callable[[int], int], cap: float, start: int) -> int:
    """A size that was run within 5% under `cap`, or within 5% of a size that was over it."""
    fits, too_large, size = 0, float("inf"), start
    while too_large > max(1.05 * fits, fits + 1):
        peak = peak_of(size)
        if 0.95 * cap <= peak <= cap:
            return size
        fits, too_large = (size, too_large) if peak <= cap else (fits, size)
        size = max(int(0.99 * size * cap / peak), fits + 1)
        if size >= too_large:
            size = int(fits + too_large) // 2
    return fits


def grow(title: str, model: Module, options: argparse.Namespace) -> dict[str, float]:
    def step_on(num_atoms: int) -> pyg.Step:
        return training_step(model, bar(num_atoms, options.device))

    @functools.cache
    def peak(contender: str, num_atoms: int) -> int:
        pyg.switch_to(contender)
        return with_peak_bytes(step_on(num_atoms), options.device)[1]

    def seconds(num_atoms: int, rounds: int) -> float:
        return pyg.median_seconds({OURS: step_on(num_atoms)}, 0.1, rounds, options.device)[OURS]

    def edges(num_atoms: int) -> int:
        return bar(num_atoms, options.device).edge_index.size(1)

    small, large = options.atoms, GROWTH * options.atoms
    if options.device.type == "cuda":
        step_on(small)()  # cuBLAS takes its workspace
    most = {
        contender: largest_that_fits(functools.partial(peak, contender), options.cap * 1e9, start)
        for contender, start in ((EAGER, small), (OURS, large))
    }
    if not all(most.values()):
        raise SystemExit(f"{title}: no system fits in {options.cap} GB")
    ratios = {
        "larger": most[OURS] / most[EAGER],
        f"edges at {GROWTH}x": edges(large) / edges(small),
        f"memory at {GROWTH}x": peak(OURS, large) / peak(OURS, small),
        f"time at {GROWTH}x": seconds(large, 1) / seconds(small, options.rounds),
    }
    _show(title, ratios, {f"atoms for {contender}": str(size) for contender, size in most.items()})
    return ratios


def _show(title: str, ratios: dict[str, float], others: dict[str, str]) -> None:
    cells = [f"{name} {ratio:5.2f}x" for name, ratio in ratios.items()]
    cells += [f"{name} {cell:>5}" for name, cell in others.items()]
    print(f"{title:26}", *cells, sep="  ", flush=True)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_device(parser)
    add = parser.add_argument
    add("--models", nargs="+", choices=list(POTENTIALS), default=["SchNet", "PaiNN", "EGNN"])
    add("--widths", nargs="+", type=int, default=[64, 128])
    add("--atoms", type=int, default=1000)
    add("--rounds", type=int, default=3)
    add(
        "--cap",
        type=float,
        metavar="GB",
        help="instead, find the largest system whose measured peak of tensors is under this, "
        f"and our time and memory on {GROWTH} times the atoms",
    )


def run(options: argparse.Namespace) -> None:
    num_edges = bar(options.atoms, options.device).edge_index.size(1)
    print(f"{options.atoms} atoms with {num_edges / options.atoms:.1f} neighbours each")
    measure = compare if options.cap is None else grow
    rows = []
    for name in options.models:
        for width in options.widths:
            torch.manual_seed(0)
            model = POTENTIALS[name](width).to(options.device)
            rows.append(measure(f"{name}, {width} features", model, options))
    for title, combine in (("geometric mean", geometric_mean), ("least", min)):
        _show(title, {column: combine([row[column] for row in rows]) for column in rows[0]}, {})
