"""Times a training step of whole potentials on energies and forces, which takes second derivatives.

The neighbour list is a new tensor at every step. "oneDNN" is PyTorch with its products on oneDNN,
and "error" is that of our forces against a finite difference in float64.
"""

import argparse
import copy
import functools
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import Module
from torch.nn.functional import mse_loss

import fastsparse

from ..harness import report
from ..harness.graphs import Setting, features
from ..harness.memory import with_peak_bytes
from ..harness.operation import OURS
from ..harness.options import add_results, add_setting, setting_of
from ..harness.results import Result, record
from ..peers import onednn
from . import steps
from .potentials import CUTOFF, ELEMENTS, POTENTIALS
from .steps import EAGER, ONEDNN, Step

# A GPU fuses only larger messages than a CPU does.
ATOMS = {"cpu": 1000, "cuda": 10_000}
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


def training_step(model: Module, system: System) -> Step:
    model = copy.deepcopy(model)
    target = features(*system.pos.shape, seed=1, device=system.pos.device)

    def loss_of() -> tuple[Tensor, ...]:
        energy, forces = energy_and_forces(model, system)
        per_atom = energy / len(forces)
        return per_atom.square().mean() + 10 * mse_loss(forces, target), per_atom, forces

    return steps.with_adam(model, loss_of)


def error_of_forces(model: Module, system: System) -> float:
    """The relative error of the slope along the forces, which is their norm."""
    model, system = copy.deepcopy(model).double(), system._replace(pos=system.pos.double())
    forces = energy_and_forces(model, system)[1].detach()
    length = 1e-4
    shift = length * forces / forces.norm()
    with torch.no_grad():
        behind, ahead = (model(*system._replace(pos=system.pos + each)) for each in (-shift, shift))
    return abs(float((behind - ahead).sum() / (2 * length) / forces.norm()) - 1)


def compare(result: Result, model: Module, atoms: int, setting: Setting) -> None:
    system = bar(atoms, setting.device)
    result.entries = system.edge_index.size(1)

    def step_for(contender: str) -> Step:
        step = training_step(model, system)
        return onednn.products()(step) if contender == ONEDNN else step

    steps.compare(result, step_for, [ONEDNN] * (setting.device.type == "cpu"), setting)
    if OURS in result.seconds:
        steps.switch_to(OURS)
        result.figures["error"] = error_of_forces(model, system)
        if not result.figures["error"] < 1e-5:
            result.wrong.append(OURS)
            result.seconds.clear()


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


def grow(result: Result, model: Module, small: int, cap: float, setting: Setting) -> None:
    def step_on(num_atoms: int) -> Step:
        return training_step(model, bar(num_atoms, setting.device))

    @functools.cache
    def peak(contender: str, num_atoms: int) -> int:
        steps.switch_to(contender)
        return with_peak_bytes(step_on(num_atoms), setting.device)[1]

    def seconds(num_atoms: int, rounds: int) -> float:
        turns = {OURS: step_on(num_atoms)}
        return steps.median_seconds(turns, replace(setting, rounds=rounds))[OURS]

    def edges(num_atoms: int) -> int:
        return bar(num_atoms, setting.device).edge_index.size(1)

    large = GROWTH * small
    if setting.device.type == "cuda":
        step_on(small)()  # cuBLAS takes its workspace
    most = {
        contender: largest_that_fits(functools.partial(peak, contender), cap * 1e9, start)
        for contender, start in ((EAGER, small), (OURS, large))
    }
    if not all(most.values()):
        raise SystemExit(f"{result.title}: no system fits in {cap} GB")
    result.figures = {
        **{f"atoms for {contender}": size for contender, size in most.items()},
        "larger": most[OURS] / most[EAGER],
        f"edges at {GROWTH}x": edges(large) / edges(small),
        f"memory at {GROWTH}x": peak(OURS, large) / peak(OURS, small),
        f"time at {GROWTH}x": seconds(large, 1) / seconds(small, setting.rounds),
    }


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_setting(parser, rounds=3)
    add_results(parser)
    add = parser.add_argument
    add("--models", nargs="+", choices=list(POTENTIALS), default=["SchNet", "PaiNN", "EGNN"])
    add("--widths", nargs="+", type=int, default=[64, 128])
    add("--atoms", type=int, help=f"default: {ATOMS['cpu']} on a CPU, {ATOMS['cuda']} on a GPU")
    add(
        "--cap",
        type=float,
        metavar="GB",
        help="instead, find the largest system whose measured peak of tensors is under this, "
        f"and our time and memory on {GROWTH} times the atoms",
    )


def run(options: argparse.Namespace) -> None:
    setting = setting_of(options)
    atoms = options.atoms or max(int(ATOMS[setting.device.type] * setting.scale), 2)

    def case(name: str, width: int) -> Result:
        torch.manual_seed(0)
        model = POTENTIALS[name](width).to(setting.device)
        result = Result(name, f"{atoms:,} atoms", width)
        if options.cap is None:
            compare(result, model, atoms, setting)
        else:
            result.subject += f", within {options.cap:g} GB"
            grow(result, model, atoms, options.cap, setting)
        return result

    cases = {
        f"{name}, width {width}": functools.partial(case, name, width)
        for name in options.models
        for width in options.widths
    }
    results = record("forces" if options.cap is None else "growth", cases, options)
    report.conclude(results, [report.table("model", results, report.name_and_subject)])
