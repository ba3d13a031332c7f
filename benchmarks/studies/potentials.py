"""Interatomic potentials. Each maps (z, pos, edge_index, batch) to the energy of each system."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import Embedding, Linear, Module, ModuleList, Sequential, SiLU
from torch.nn.functional import softplus
from torch_geometric import nn

from .plain_layers import EGNNLayer

CUTOFF, ELEMENTS, GAUSSIANS, SINES = 5.0, 10, 50, 20


def cosine_cutoff(distance: Tensor) -> Tensor:
    return 0.5 * (torch.cos(distance * math.pi / CUTOFF) + 1) * (distance < CUTOFF)


def sum_by_system(per_atom: Tensor, batch: Tensor) -> Tensor:
    return per_atom.new_zeros(int(batch[-1]) + 1).index_add_(0, batch, per_atom.squeeze(-1))


class ShiftedSoftplus(Module):
    def forward(self, x: Tensor) -> Tensor:
        return softplus(x) - math.log(2)


class SchNetInteraction(Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.filter = Sequential(Linear(GAUSSIANS, width), ShiftedSoftplus(), Linear(width, width))
        self.before = Linear(width, width, bias=False)
        self.after = Sequential(Linear(width, width), ShiftedSoftplus(), Linear(width, width))

    def forward(self, x: Tensor, edge_index: Tensor, basis: Tensor, cutoff: Tensor) -> Tensor:
        j, i = edge_index
        message = self.before(x)[j] * (self.filter(basis) * cutoff[:, None])
        return self.after(torch.zeros_like(x).index_add_(0, i, message))


class SchNet(Module):
    """Continuous-filter convolutions, as in Schütt et al. (2018)."""

    centres: Tensor

    def __init__(self, width: int, num_layers: int = 6) -> None:
        super().__init__()
        self.embed = Embedding(ELEMENTS, width)
        self.register_buffer("centres", torch.linspace(0, CUTOFF, GAUSSIANS))
        self.gamma = 0.5 * ((GAUSSIANS - 1) / CUTOFF) ** 2
        self.layers = ModuleList(SchNetInteraction(width) for _ in range(num_layers))
        self.head = Sequential(Linear(width, width // 2), ShiftedSoftplus(), Linear(width // 2, 1))

    def forward(self, z: Tensor, pos: Tensor, edge_index: Tensor, batch: Tensor) -> Tensor:
        j, i = edge_index
        distance = (pos[j] - pos[i]).norm(dim=-1)
        basis = torch.exp(-self.gamma * (distance[:, None] - self.centres) ** 2)
        cutoff = cosine_cutoff(distance)
        x = self.embed(z)
        for layer in self.layers:
            x = x + layer(x, edge_index, basis, cutoff)
        return sum_by_system(self.head(x), batch)


class PaiNNMessage(Module):
    """Scalars `s` are [atoms, width], and vectors `v` are [atoms, 3, width]."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.context = Sequential(Linear(width, width), SiLU(), Linear(width, 3 * width))
        self.filter = Linear(SINES, 3 * width)

    def forward(
        self,
        s: Tensor,
        v: Tensor,
        edge_index: Tensor,
        basis: Tensor,
        cutoff: Tensor,
        direction: Tensor,
    ) -> tuple[Tensor, Tensor]:
        j, i = edge_index
        message = self.context(s)[j] * (self.filter(basis) * cutoff)
        ds, along_v, along_edge = message.split(s.size(-1), dim=-1)
        dv = v[j] * along_v.unsqueeze(1) + along_edge.unsqueeze(1) * direction.unsqueeze(-1)
        return s + torch.zeros_like(s).index_add_(0, i, ds), v + torch.zeros_like(v).index_add_(
            0, i, dv
        )


class PaiNNUpdate(Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.mix = Linear(width, 2 * width, bias=False)
        self.context = Sequential(Linear(2 * width, width), SiLU(), Linear(width, 3 * width))

    def forward(self, s: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
        u, w = self.mix(v).chunk(2, dim=-1)
        length = torch.sqrt((w**2).sum(1) + 1e-8)
        ds, gate, scale = self.context(torch.cat([s, length], dim=-1)).chunk(3, dim=-1)
        return s + ds + scale * (u * w).sum(1), v + gate.unsqueeze(1) * u


class PaiNN(Module):
    """Scalar and vector features, as in Schütt et al. (2021)."""

    frequencies: Tensor

    def __init__(self, width: int, num_layers: int = 3) -> None:
        super().__init__()
        self.embed = Embedding(ELEMENTS, width)
        self.register_buffer("frequencies", torch.arange(1, SINES + 1) * math.pi / CUTOFF)
        self.messages = ModuleList(PaiNNMessage(width) for _ in range(num_layers))
        self.updates = ModuleList(PaiNNUpdate(width) for _ in range(num_layers))
        self.head = Sequential(Linear(width, width // 2), SiLU(), Linear(width // 2, 1))

    def forward(self, z: Tensor, pos: Tensor, edge_index: Tensor, batch: Tensor) -> Tensor:
        j, i = edge_index
        offset = pos[j] - pos[i]
        distance = torch.linalg.norm(offset, dim=-1, keepdim=True)
        basis = torch.sin(distance * self.frequencies) / distance
        cutoff, direction = cosine_cutoff(distance), offset / distance
        s = self.embed(z)
        v = s.new_zeros(len(s), 3, s.size(-1))
        for message, update in zip(self.messages, self.updates, strict=True):
            s, v = update(*message(s, v, edge_index, basis, cutoff, direction))
        return sum_by_system(self.head(s), batch)


class EGNN(Module):
    def __init__(self, width: int, num_layers: int = 4) -> None:
        super().__init__()
        self.embed = Embedding(ELEMENTS, width)
        self.layers = ModuleList(EGNNLayer(width) for _ in range(num_layers))
        self.head = Sequential(Linear(width, width), SiLU(), Linear(width, 1))

    def forward(self, z: Tensor, pos: Tensor, edge_index: Tensor, batch: Tensor) -> Tensor:
        h = self.embed(z)
        for layer in self.layers:
            h, pos = layer(h, pos, edge_index)
        return sum_by_system(self.head(h), batch)


class PyGSchNet(Module):
    """PyG's own model, given the neighbour list that it would otherwise search for."""

    def __init__(self, width: int, num_layers: int = 6) -> None:
        super().__init__()
        self.model = nn.SchNet(width, width, num_layers, GAUSSIANS, CUTOFF, lambda *_: None)

    def forward(self, z: Tensor, pos: Tensor, edge_index: Tensor, batch: Tensor) -> Tensor:
        j, i = edge_index
        self.model.interaction_graph = lambda pos, _: (edge_index, (pos[j] - pos[i]).norm(dim=-1))
        return self.model(z, pos, batch).squeeze(-1)


POTENTIALS: dict[str, Callable[[int], Module]] = {
    "SchNet": SchNet,
    "PaiNN": PaiNN,
    "EGNN": EGNN,
    "SchNet-PyG": PyGSchNet,
}
