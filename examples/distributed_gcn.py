"""Trains a two-layer GCN on a graph whose rows are spread over the ranks.

    torchrun --nproc-per-node 2 examples/distributed_gcn.py [--data cora.npz]

Started with plain `python`, it trains the same model on an ordinary SparseTensor. For brevity every
rank loads the whole graph and then keeps its share; a larger one would be split ahead of time.
"""

import argparse
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.parallel import DistributedDataParallel

from fastsparse import SparseTensor, gcn_norm
from fastsparse.distributed import ShardedSparseTensor, split_rows


class Nodes(NamedTuple):
    x: Tensor
    y: Tensor
    train_mask: Tensor
    test_mask: Tensor


def generate(size: int = 4000, num_classes: int = 4) -> tuple[SparseTensor, Nodes]:
    """Most edges join nodes that are numbered alike, which are mostly of one class."""
    y = torch.arange(size) * num_classes // size
    row = torch.arange(size).repeat_interleave(5)
    col = (row + (torch.randn(row.shape) * 200).long()) % size
    adj = SparseTensor(row=row, col=col, sparse_sizes=(size, size)).to_symmetric()
    x = functional.one_hot(y, 16) + torch.randn(size, 16)
    is_training = torch.rand(size) < 0.1
    return adj, Nodes(x, y, is_training, ~is_training)


def load(path: Path) -> tuple[SparseTensor, Nodes]:
    with np.load(path) as file:
        data = {name: torch.from_numpy(array) for name, array in file.items()}
    size, width = data["x_shape"].tolist()
    words = SparseTensor(None, data["x_indptr"], data["x_indices"], data["x_data"], (size, width))
    x = functional.normalize(words.to_dense(), p=1)
    adj = SparseTensor.from_edge_index(data["edge_index"], sparse_sizes=(size, size))
    return adj, Nodes(x, data["y"], data["train_mask"], data["test_mask"])


class GCN(nn.Module):
    def __init__(self, num_features: int, num_classes: int, dropout: float) -> None:
        super().__init__()
        self.first = nn.Linear(num_features, 16, bias=False)
        self.second = nn.Linear(16, num_classes, bias=False)
        self.dropout = nn.Dropout(dropout)

    def forward(self, adj: SparseTensor | ShardedSparseTensor, x: Tensor) -> Tensor:
        hidden = (adj @ self.first(x)).relu()
        return adj @ self.second(self.dropout(hidden))


def total(count: Tensor) -> float:
    """The sum over all ranks."""
    count = count.detach().clone()
    if dist.is_initialized():
        dist.all_reduce(count)
    return count.item()


def train(
    model: nn.Module, adj: SparseTensor | ShardedSparseTensor, nodes: Nodes, epochs: int
) -> tuple[float, float]:
    """Returns the loss on the training nodes and the accuracy on the test nodes."""
    x, y, train_mask, test_mask = nodes
    num_training = total(train_mask.sum())
    # DistributedDataParallel averages the ranks' gradients, but their losses add up.
    num_ranks = dist.get_world_size() if dist.is_initialized() else 1
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)

    def loss_of(logits: Tensor) -> Tensor:
        summed = functional.cross_entropy(logits[train_mask], y[train_mask], reduction="sum")
        return summed / num_training

    for _ in range(epochs):
        optimizer.zero_grad()
        (loss_of(model(adj, x)) * num_ranks).backward()
        optimizer.step()
    with torch.no_grad():
        logits = model.eval()(adj, x)
    is_right = logits.argmax(1) == y
    return total(loss_of(logits)), total(is_right[test_mask].sum()) / total(test_mask.sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, help="an .npz file, as for `python -m fastsparse`")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--split", choices=["entries", "metis"], default="entries")
    parser.add_argument("--epochs", type=int, default=200)
    parser.add_argument("--dropout", type=float, default=0.0, help="each rank draws its own masks")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    rank, device = int(os.environ.get("RANK", 0)), torch.device(args.device)
    if device.type == "cuda":
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
    torch.manual_seed(args.seed)
    whole, nodes = load(args.data) if args.data else generate()
    model: nn.Module = GCN(nodes.x.size(1), int(nodes.y.max()) + 1, args.dropout).to(device)
    torch.manual_seed(args.seed + 1 + rank)

    adj: SparseTensor | ShardedSparseTensor
    if dist.is_torchelastic_launched():
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
        split = split_rows(whole, dist.get_world_size(), args.split)
        adj = ShardedSparseTensor(split.block(whole, rank).to(device)).gcn_norm()
        nodes = Nodes(*(part[split.rows(rank)] for part in nodes))
        model = DistributedDataParallel(model)
    else:
        adj = gcn_norm(whole.to(device))

    loss, accuracy = train(model, adj, Nodes(*(part.to(device) for part in nodes)), args.epochs)
    if rank == 0:
        print(f"training loss {loss:.5f}, test accuracy {accuracy:.1%}")
    if dist.is_initialized():
        # If DistributedDataParallel were the last to hold a gloo group, freeing it could deadlock.
        del model
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
