"""Layers in the forms that people write themselves."""

# mypy: disable-error-code="misc"
# (MessagePassing has no types here.)

import math

import torch
from torch import Tensor
from torch.nn import (
    BatchNorm1d,
    Embedding,
    LayerNorm,
    Linear,
    Module,
    ModuleList,
    Parameter,
    ReLU,
    Sequential,
    SiLU,
)
from torch_geometric.nn import GCNConv, MessagePassing
from torch_geometric.utils import degree, softmax

# A bond has a type, a stereochemistry and a flag for conjugation, as in OGB's molecules.
BOND_CATEGORIES = (5, 6, 2)


class EmptySubclass(GCNConv):
    pass


class LightGCN(MessagePassing):
    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        source, target = edge_index
        scale = degree(target, x.size(0), x.dtype).pow(-0.5)
        scale[scale == math.inf] = 0
        return self.propagate(edge_index, x=x, norm=scale[source] * scale[target])

    def message(self, x_j: Tensor, norm: Tensor) -> Tensor:
        return norm.view(-1, 1) * x_j


class BondEmbedding(Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.tables = ModuleList(Embedding(size, width) for size in BOND_CATEGORIES)

    def forward(self, bonds: Tensor) -> Tensor | int:
        return sum(table(bonds[:, column]) for column, table in enumerate(self.tables))


class MoleculeGIN(MessagePassing):
    """The GIN of OGB's molecule baselines."""

    def __init__(self, width: int) -> None:
        super().__init__(aggr="sum")
        self.embed, self.eps = BondEmbedding(width), Parameter(torch.zeros(1))
        self.mlp = Sequential(
            Linear(width, 2 * width), BatchNorm1d(2 * width), ReLU(), Linear(2 * width, width)
        )

    def forward(self, x: Tensor, edge_index: Tensor, bonds: Tensor) -> Tensor:
        neighbours = self.propagate(edge_index, x=x, bond=self.embed(bonds))
        return self.mlp((1 + self.eps) * x + neighbours)

    def message(self, x_j: Tensor, bond: Tensor) -> Tensor:
        return (x_j + bond).relu()


class MoleculeGCN(MessagePassing):
    """The GCN of OGB's molecule baselines."""

    def __init__(self, width: int) -> None:
        super().__init__(aggr="sum")
        self.embed, self.linear = BondEmbedding(width), Linear(width, width)
        self.loop = Parameter(torch.randn(width))

    def forward(self, x: Tensor, edge_index: Tensor, bonds: Tensor) -> Tensor:
        x = self.linear(x)
        source, target = edge_index
        count = degree(source, x.size(0), x.dtype) + 1
        scale = count.rsqrt()
        norm = scale[source] * scale[target]
        neighbours = self.propagate(edge_index, x=x, bond=self.embed(bonds), norm=norm)
        return neighbours + (x + self.loop).relu() / count.view(-1, 1)

    def message(self, x_j: Tensor, bond: Tensor, norm: Tensor) -> Tensor:
        return norm.view(-1, 1) * (x_j + bond).relu()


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


class Relational(MessagePassing):
    """DistMult messages for a batch of queries on one graph. `x` is [batch, nodes, width]."""

    def __init__(self, width: int, num_relations: int, batch_size: int) -> None:
        super().__init__(aggr="sum", node_dim=-2)
        self.relations = Parameter(torch.randn(batch_size, num_relations, width))
        self.linear = Linear(width, width)

    def forward(self, x: Tensor, edge_index: Tensor, edge_type: Tensor) -> Tensor:
        return self.linear(x + self.propagate(edge_index, x=x, edge_type=edge_type))

    def message(self, x_j: Tensor, edge_type: Tensor) -> Tensor:
        return x_j * self.relations.index_select(1, edge_type)


class Attention(MessagePassing):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__(aggr="sum", node_dim=0)
        self.heads, self.project = heads, Linear(width, 3 * width)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        query, key, value = self.project(x).view(x.size(0), 3, self.heads, -1).unbind(1)
        return self.propagate(edge_index, query=query, key=key, value=value).flatten(1)

    def message(
        self, query_i: Tensor, key_j: Tensor, value_j: Tensor, index: Tensor, size_i: int
    ) -> Tensor:
        score = (query_i * key_j).sum(-1) / math.sqrt(key_j.size(-1))
        return softmax(score, index, num_nodes=size_i).unsqueeze(-1) * value_j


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
