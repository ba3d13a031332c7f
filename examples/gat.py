"""Trains the two-layer GAT of Veličković et al. (ICLR 2018) with fused attention."""

import argparse
import statistics
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from fastsparse import SparseTensor, gat_attention
from fastsparse._cli.demo import datasets

DROPOUT = 0.6


class GatLayer(nn.Module):
    def __init__(self, num_inputs: int, heads: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(num_inputs, heads * width)))
        self.of_row = nn.Parameter(nn.init.xavier_uniform_(torch.empty(heads, width)))
        self.of_col = nn.Parameter(nn.init.xavier_uniform_(torch.empty(heads, width)))
        self.bias = nn.Parameter(torch.zeros(heads * width))

    def forward(self, adj: SparseTensor, x: Tensor | SparseTensor) -> Tensor:
        dropout = DROPOUT if self.training else 0.0
        v = (x @ self.weight).view(-1, *self.of_row.shape)
        score_row, score_col = (v * self.of_row).sum(2), (v * self.of_col).sum(2)
        v = functional.dropout(v, dropout)
        return gat_attention(adj, score_row, score_col, v, dropout=dropout).flatten(1) + self.bias


class Gat(nn.Module):
    def __init__(self, num_features: int, num_classes: int) -> None:
        super().__init__()
        self.first = GatLayer(num_features, heads=8, width=8)
        self.second = GatLayer(64, heads=1, width=num_classes)
        self.dropout = nn.Dropout(DROPOUT)

    def forward(self, adj: SparseTensor, features: SparseTensor) -> Tensor:
        features = features.set_value(self.dropout(features.storage.value()), "coo")
        hidden = functional.elu(self.first(adj, features))
        return self.second(adj, self.dropout(hidden))


def train(data: datasets.Dataset, epochs: int) -> float:
    """Returns the test accuracy at the epoch with the least validation loss."""
    adj = data.adj.set_diag()
    model = Gat(data.features.size(1), int(data.labels.max()) + 1).to(data.labels.device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.005, weight_decay=5e-4)

    def loss(logits: Tensor, mask: Tensor) -> Tensor:
        return functional.cross_entropy(logits[mask], data.labels[mask])

    history = []
    for _ in range(epochs):
        optimizer.zero_grad()
        torch.autograd.backward(loss(model.train()(adj, data.features), data.train_mask))
        optimizer.step()
        with torch.no_grad():
            logits = model.eval()(adj, data.features)
        accuracy = (logits.argmax(1) == data.labels)[data.test_mask].float().mean()
        history.append((loss(logits, data.val_mask).item(), accuracy.item()))
    return min(history)[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, help="an .npz file (default: generated)")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--epochs", type=int, default=500)
    parser.add_argument("--device", type=torch.device, default="cpu")
    options = parser.parse_args()
    if min(options.seeds, options.epochs) < 1:
        parser.error("--seeds and --epochs must be at least 1")
    try:
        data = datasets.load(options.data) if options.data else datasets.generate(2_000, 4)
    except ValueError as error:
        parser.error(f"cannot read {options.data}: {error}")

    print(f"GAT on {data.adj.size(0):,} nodes and {data.adj.nnz():,} entries")
    accuracies = []
    for seed in range(options.seeds):
        torch.manual_seed(seed)
        accuracies.append(train(data.to(options.device), options.epochs))
        print(f"seed {seed}: test accuracy {accuracies[-1]:.1%}", flush=True)
    if options.seeds > 1:
        mean, deviation = statistics.mean(accuracies), statistics.stdev(accuracies)
        print(f"mean test accuracy over {options.seeds} seeds: {mean:.1%} ± {deviation:.1%}")


if __name__ == "__main__":
    main()
