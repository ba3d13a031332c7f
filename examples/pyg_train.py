"""Trains PyG's GCN to find the communities of a random graph. Only one line is about fastsparse."""

import torch
from torch_geometric.data import Data
from torch_geometric.nn import GCN
from torch_geometric.transforms import ToSparseTensor
from torch_geometric.utils import one_hot, stochastic_blockmodel_graph

import fastsparse

fastsparse.accelerate_pyg()  # without it, PyG multiplies with torch.sparse on the CPU

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"

# Features hint weakly at a node's class. Most edges stay within a class.
labels = torch.arange(4).repeat_interleave(250)
edge_index = stochastic_blockmodel_graph([250] * 4, 0.03 * torch.eye(4) + 0.002)
x = torch.randn(1000, 16) + one_hot(labels, 16)
data = Data(x=x, y=labels, edge_index=edge_index, train_mask=torch.rand(1000) < 0.2)
data = ToSparseTensor()(data).to(device)

model = GCN(16, 32, num_layers=2, out_channels=4, cached=True).to(device)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for _ in range(100):
    optimizer.zero_grad()
    out = model(data.x, data.adj_t)
    torch.nn.functional.cross_entropy(out[data.train_mask], data.y[data.train_mask]).backward()
    optimizer.step()

is_right = model(data.x, data.adj_t).argmax(1) == data.y
print(f"test accuracy: {is_right[~data.train_mask].float().mean():.3f}")
