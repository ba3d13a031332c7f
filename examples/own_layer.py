"""Trains a model whose layer is written by hand to find the communities of a random graph.

It is plain PyG, and prints the time of an epoch and the peak memory of the process.
"""

# mypy: disable-error-code="misc"
# (MessagePassing has no types here.)

import argparse
import resource
import statistics
import sys
import time

import torch
from torch import Tensor
from torch.nn import BatchNorm1d, Linear, ModuleList
from torch_geometric.nn import MessagePassing
from torch_geometric.utils import one_hot, to_undirected

CLASSES, WIDTH, EDGES_PER_NODE = 16, 64, 15


class GatedConv(MessagePassing):
    def __init__(self, width: int) -> None:
        super().__init__(aggr="mean")
        self.project = Linear(width, 3 * width)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        key, query, value = self.project(x).chunk(3, dim=-1)
        return self.propagate(edge_index, key=key, query=query, value=value)

    def message(self, key_i: Tensor, query_j: Tensor, value_j: Tensor) -> Tensor:
        return torch.sigmoid(key_i + query_j) * value_j


class Model(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = ModuleList(GatedConv(WIDTH) for _ in range(3))
        self.norms = ModuleList(BatchNorm1d(WIDTH, track_running_stats=False) for _ in range(3))
        self.head = Linear(WIDTH, CLASSES)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        for layer, norm in zip(self.layers, self.norms, strict=True):
            x = norm(layer(x, edge_index)).relu()
        return self.head(x)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--nodes", type=int, default=30_000)
parser.add_argument("--epochs", type=int, default=20)
options = parser.parse_args()
torch.manual_seed(0)

# Features hint weakly at a node's class. Half of the edges are made to stay within a class.
labels = torch.arange(options.nodes) % CLASSES
x = torch.randn(options.nodes, WIDTH) + one_hot(labels, WIDTH)
source, target = torch.randint(options.nodes, (2, EDGES_PER_NODE * options.nodes))
target[::2] = (target - labels[target] + labels[source])[::2] % options.nodes
edge_index = to_undirected(torch.stack([source, target]))
is_train = torch.rand(options.nodes) < 0.2

model = Model()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
seconds = []
for _ in range(options.epochs):
    start = time.perf_counter()
    optimizer.zero_grad()
    loss = torch.nn.functional.cross_entropy(model(x, edge_index)[is_train], labels[is_train])
    loss.backward()
    optimizer.step()
    seconds.append(time.perf_counter() - start)

with torch.no_grad():
    accuracy = (model(x, edge_index).argmax(1) == labels)[~is_train].float().mean()
unit = 1 if sys.platform == "darwin" else 1024
peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
print(
    f"{statistics.median(seconds) * 1e3:.0f} ms an epoch, peak memory {peak_bytes / 1e9:.2f} GB, "
    f"test accuracy {accuracy:.4f}"
)
