"""Fits a small SchNet-like potential to the energies and forces of periodic Morse crystals."""

import argparse

import torch
from torch import Tensor, nn

import fastsparse

CUTOFF, WIDTH, NUM_CRYSTALS = 2.2, 32, 16


def random_crystals() -> tuple[Tensor, Tensor, Tensor]:
    """Rattled atoms on a sheared 2 x 2 x 2 lattice: positions, cells and the batch."""
    cells = 2.3 * torch.eye(3) + 0.1 * torch.randn(NUM_CRYSTALS, 3, 3)
    sites = torch.cartesian_prod(*[torch.tensor([0.0, 0.5])] * 3)
    pos = (sites @ cells).flatten(0, 1) + 0.06 * torch.randn(NUM_CRYSTALS * len(sites), 3)
    return pos, cells, torch.arange(len(pos)) // len(sites)


def envelope(lengths: Tensor) -> Tensor:
    return torch.cos(lengths * (torch.pi / 2 / CUTOFF)).square()


class Morse(nn.Module):
    def forward(self, adj: fastsparse.SparseTensor, lengths: Tensor) -> Tensor:
        decay = torch.exp(2 * (1.1 - lengths))
        return adj.set_value((decay - 2) * decay * envelope(lengths), "coo").sum(1)


class Potential(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.species = nn.Parameter(torch.randn(WIDTH))
        self.filters = nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in range(2))
        self.updates = nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in range(2))
        self.readout = nn.Linear(WIDTH, 1)

    def forward(self, adj: fastsparse.SparseTensor, lengths: Tensor) -> Tensor:
        lengths = lengths.unsqueeze(1)
        radial = torch.exp(-20 * (lengths - torch.linspace(0.5, CUTOFF, WIDTH)).square())
        x = self.species.expand(adj.size(0), WIDTH)
        for make_filter, update in zip(self.filters, self.updates, strict=True):
            messages = fastsparse.aggregate(adj, x, make_filter(radial) * envelope(lengths), "mul")
            x = x + nn.functional.silu(update(messages / 4))
        return self.readout(x).squeeze(1)


def predict(model: nn.Module, pos: Tensor, cells: Tensor, batch: Tensor) -> tuple[Tensor, Tensor]:
    """Each crystal's energy per atom, and the forces."""
    pos = pos.detach().requires_grad_()
    adj, shifts = fastsparse.periodic_radius_adj(pos, CUTOFF, cells, batch)
    centre, neighbor, _ = adj.coo()
    offsets = torch.einsum("ea,eab->eb", shifts.float(), cells[batch[centre]])
    per_atom = model(adj, (pos[neighbor] - pos[centre] + offsets).norm(dim=1))
    forces = -torch.autograd.grad(per_atom.sum(), pos, create_graph=True)[0]
    return fastsparse.scatter_mean(per_atom, batch), forces


def errors(model: nn.Module) -> tuple[Tensor, Tensor]:
    """On new crystals: the mean squared errors of energies and forces, over their mean squares."""
    crystals = random_crystals()
    pairs = zip(predict(model, *crystals), predict(Morse(), *crystals), strict=True)
    energy, force = (
        (ours - true.detach()).square().sum() / true.detach().square().sum() for ours, true in pairs
    )
    return energy, force


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=400)
    steps = parser.parse_args().steps
    torch.manual_seed(0)
    model = Potential()
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, steps)
    for _ in range(steps):
        optimizer.zero_grad()
        torch.stack(errors(model)).sum().backward()
        optimizer.step()
        schedule.step()
    energy, force = (each.sqrt().item() for each in errors(model))
    print(f"relative error of energies {energy:.3f}, of forces {force:.3f}")


if __name__ == "__main__":
    main()
