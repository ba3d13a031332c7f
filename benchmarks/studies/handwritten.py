"""Layers that people write themselves on top of PyG."""

# mypy: disable-error-code="misc"
# (MessagePassing has no types here.)

import math

import torch
from torch import Tensor
from torch.nn import BatchNorm1d, Embedding, Linear, Module, ModuleList, Parameter, ReLU, Sequential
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
