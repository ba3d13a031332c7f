"""Trains a potential with a network on its edges on the energies and forces of alloy clusters.

It is plain PyTorch, and prints the loss of every step.
"""

import argparse
import statistics
import time

import torch
from torch import Tensor
from torch.nn import Embedding, Linear, Module, ModuleList, Sequential, SiLU
from torch.nn.functional import mse_loss

CLUSTERS, SIDE, ELEMENTS, CUTOFF, WIDTH, GAUSSIANS = 16, 4, 3, 2.5, 64, 16
ATOMS = SIDE**3


def random_clusters() -> tuple[Tensor, Tensor, Tensor]:
    """Rattled cubes of atoms: their elements, their positions and the pairs within the cutoff."""
    sites = torch.cartesian_prod(*[torch.arange(float(SIDE))] * 3)
    pos = sites + 0.05 * torch.randn(CLUSTERS, ATOMS, 3)
    is_near = ((pos[:, :, None] - pos[:, None]).norm(dim=-1) < CUTOFF) & ~torch.eye(ATOMS).bool()
    cluster, i, j = is_near.nonzero(as_tuple=True)
    z = torch.randint(ELEMENTS, (CLUSTERS * ATOMS,))
    return z, pos.flatten(0, 1), torch.stack([j, i]) + cluster * ATOMS


def envelope(distance: Tensor) -> Tensor:
    return 0.5 * (torch.cos(distance * torch.pi / CUTOFF) + 1)


def yukawa(z: Tensor, pos: Tensor, edge_index: Tensor) -> Tensor:
    """The energy of each atom, for the model to learn."""
    j, i = edge_index
    distance = (pos[j] - pos[i]).norm(dim=1)
    pairs = (1 + z[i]) * (1 + z[j]) * torch.exp(-distance) / distance * envelope(distance) / 8
    return torch.zeros(len(z)).index_add_(0, i, pairs)


class Potential(Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = Embedding(ELEMENTS, WIDTH)
        self.messages = ModuleList(
            Sequential(Linear(2 * WIDTH + GAUSSIANS, WIDTH), SiLU(), Linear(WIDTH, WIDTH), SiLU())
            for _ in range(2)
        )
        self.head = Sequential(Linear(WIDTH, WIDTH), SiLU(), Linear(WIDTH, 1))

    def forward(self, z: Tensor, pos: Tensor, edge_index: Tensor) -> Tensor:
        j, i = edge_index
        distance = (pos[j] - pos[i]).norm(dim=1, keepdim=True)
        basis = torch.exp(-8 * (distance - torch.linspace(0.5, CUTOFF, GAUSSIANS)) ** 2)
        weight = envelope(distance) / 4
        h = self.embed(z)
        for mlp in self.messages:
            message = mlp(torch.cat([h[i], h[j], basis], dim=1)) * weight
            h = h + torch.zeros_like(h).index_add_(0, i, message)
        return self.head(h).squeeze(1)


def energies_and_forces(per_atom: Tensor, pos: Tensor) -> tuple[Tensor, Tensor]:
    forces = -torch.autograd.grad(per_atom.sum(), pos, create_graph=True)[0]
    return per_atom.view(CLUSTERS, ATOMS).mean(1), forces


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=100)
options = parser.parse_args()
torch.manual_seed(0)

model = Potential()
optimizer = torch.optim.Adam(model.parameters(), lr=0.003)
seconds = []
for step in range(options.steps):
    z, pos, edge_index = random_clusters()
    pos.requires_grad_()
    true_energies, true_forces = energies_and_forces(yukawa(z, pos, edge_index), pos)

    start = time.perf_counter()
    optimizer.zero_grad()
    energies, forces = energies_and_forces(model(z, pos, edge_index), pos)
    loss = mse_loss(energies, true_energies.detach()) + mse_loss(forces, true_forces.detach())
    loss.backward()
    optimizer.step()
    seconds.append(time.perf_counter() - start)
    print(f"step {step}, loss {loss.item():.6g}", flush=True)
print(f"{statistics.median(seconds) * 1e3:.0f} ms a step on {edge_index.size(1)} edges")
