"""Layers that people write in plain PyTorch. They need no PyG."""

import torch
from torch import Tensor
from torch.nn import LayerNorm, Linear, Module, ReLU, Sequential, SiLU


class Gated(Module):
    """A mean under learned gates, in plain PyTorch."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.key, self.query, self.value, self.skip = (Linear(width, width) for _ in range(4))

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        source, target = edge_index
        gate = torch.sigmoid(self.key(x)[target] + self.query(x)[source])
        total = torch.zeros_like(x).index_add(0, target, gate * self.value(x)[source])
        weight = torch.zeros_like(x).index_add(0, target, gate)
        return self.skip(x) + total / (weight + 1e-6)


def segment_sum(data: Tensor, index: Tensor, size: int) -> Tensor:
    index = index.unsqueeze(-1).expand(-1, data.size(1))
    return data.new_zeros(size, data.size(1)).scatter_add_(0, index, data)


class EGNNLayer(Module):
    """Updates features and positions, as in Satorras et al. (2021)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.edge_mlp = Sequential(
            Linear(2 * width + 1, width), SiLU(), Linear(width, width), SiLU()
        )
        self.pos_mlp = Sequential(Linear(width, width), SiLU(), Linear(width, 1, bias=False))
        self.node_mlp = Sequential(Linear(2 * width, width), SiLU(), Linear(width, width))

    def forward(self, h: Tensor, pos: Tensor, edge_index: Tensor) -> tuple[Tensor, Tensor]:
        j, i = edge_index
        offset = pos[i] - pos[j]
        squared_distance = (offset**2).sum(1, keepdim=True)
        message = self.edge_mlp(torch.cat([h[i], h[j], squared_distance], dim=1))
        shift = offset * self.pos_mlp(message)
        count = segment_sum(torch.ones_like(shift), i, len(h))
        pos = pos + segment_sum(shift, i, len(h)) / count.clamp(min=1)
        return h + self.node_mlp(torch.cat([h, segment_sum(message, i, len(h))], dim=1)), pos


class MeshGraphNetLayer(Module):
    """Updates the states of nodes and edges, as in Pfaff et al. (2021)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.edge_mlp, self.node_mlp = (
            Sequential(
                Linear(inputs, width),
                ReLU(),
                Linear(width, width),
                ReLU(),
                Linear(width, width),
                LayerNorm(width),
            )
            for inputs in (3 * width, 2 * width)
        )

    def forward(self, x: Tensor, edge_index: Tensor, e: Tensor) -> tuple[Tensor, Tensor]:
        j, i = edge_index
        e = e + self.edge_mlp(torch.cat([e, x[i], x[j]], dim=-1))
        total = torch.zeros_like(x).index_add_(0, i, e)
        return x + self.node_mlp(torch.cat([x, total], dim=-1)), e
