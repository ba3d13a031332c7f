"""Trains a two-layer GCN in plain PyTorch to find the communities of a random graph."""

import torch
from torch import Tensor, nn

from fastsparse import SparseTensor, gcn_norm

NODES, EDGES, CLASSES, FEATURES = 4000, 60_000, 4, 16


class GCN(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Linear(FEATURES, 32)
        self.second = nn.Linear(32, CLASSES)

    def forward(self, adj: SparseTensor, x: Tensor) -> Tensor:
        return adj @ self.second((adj @ self.first(x)).relu())


torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"

# Features hint weakly at a node's class. Most edges stay within a class.
labels = torch.randint(CLASSES, (NODES,), device=device)
x = torch.randn(NODES, FEATURES, device=device) + nn.functional.one_hot(labels, FEATURES)
edges = torch.randint(NODES, (2, EDGES), device=device)
edges = edges[:, (labels[edges[0]] == labels[edges[1]]) | (torch.rand(EDGES, device=device) < 0.1)]

adj = gcn_norm(SparseTensor.from_edge_index(edges, sparse_sizes=(NODES, NODES)).to_symmetric())
model = GCN().to(device)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for _ in range(100):
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(adj, x)[:400], labels[:400]).backward()
    optimizer.step()

is_right = model(adj, x).argmax(1) == labels
print(f"test accuracy: {is_right[400:].float().mean():.3f}")
