"""Trains a three-layer PyG model to find the communities of a random graph.

It is plain PyG. Compare `python pyg_train.py` with `python -m fastsparse run pyg_train.py`.
"""

import argparse
import statistics
import time

import torch
from torch_geometric.nn import GAT, GCN, GraphSAGE
from torch_geometric.utils import one_hot, to_undirected

CLASSES, WIDTH, EDGES_PER_NODE = 16, 64, 10
MODELS = {
    "gcn": lambda: GCN(WIDTH, WIDTH, 3, CLASSES),
    "sage": lambda: GraphSAGE(WIDTH, WIDTH, 3, CLASSES),
    "gat": lambda: GAT(WIDTH, WIDTH, 3, CLASSES, heads=4),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", choices=list(MODELS), default="gcn")
parser.add_argument("--nodes", type=int, default=50_000)
parser.add_argument("--epochs", type=int, default=30)
parser.add_argument("--device", default="cpu")
options = parser.parse_args()
torch.manual_seed(0)

# Features hint weakly at a node's class. Half of the edges are made to stay within a class.
labels = torch.arange(options.nodes) % CLASSES
x = torch.randn(options.nodes, WIDTH) + one_hot(labels, WIDTH)
source, target = torch.randint(options.nodes, (2, EDGES_PER_NODE * options.nodes))
target[::2] = (target - labels[target] + labels[source])[::2] % options.nodes
edge_index = to_undirected(torch.stack([source, target]))
is_train = torch.rand(options.nodes) < 0.2
x, edge_index, labels, is_train = (t.to(options.device) for t in (x, edge_index, labels, is_train))

model = MODELS[options.model]().to(options.device)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
seconds = []
for _ in range(options.epochs):
    start = time.perf_counter()
    optimizer.zero_grad()
    loss = torch.nn.functional.cross_entropy(model(x, edge_index)[is_train], labels[is_train])
    loss.backward()
    optimizer.step()
    loss.item()  # waits for a GPU
    seconds.append(time.perf_counter() - start)

with torch.no_grad():
    accuracy = (model.eval()(x, edge_index).argmax(1) == labels)[~is_train].float().mean()
print(f"{statistics.median(seconds) * 1e3:.0f} ms an epoch, test accuracy {accuracy:.4f}")
