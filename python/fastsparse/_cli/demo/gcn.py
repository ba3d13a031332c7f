"""The two-layer GCN of Kipf and Welling (ICLR 2017), with their settings."""

import statistics
import time
import warnings
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from ..._api.functions import gcn_norm
from ...tensor import SparseTensor
from .datasets import Dataset

Product = Callable[[SparseTensor, Tensor], Tensor]

_HIDDEN = 16
_TIMED_EPOCHS = 20


def _by_fastsparse(matrix: SparseTensor, x: Tensor) -> Tensor:
    return matrix @ x


def _by_torch(dataset: Dataset) -> Product:
    """torch.sparse.mm on int32 patterns, which are converted ahead of time."""
    patterns = {
        matrix.storage._plan: (matrix.storage.rowptr().int(), matrix.storage.col().int())
        for matrix in (dataset.adj, dataset.features)
    }

    def product(matrix: SparseTensor, x: Tensor) -> Tensor:
        value = matrix.storage.value()
        assert value is not None
        csr = torch.sparse_csr_tensor(*patterns[matrix.storage._plan], value, matrix.sizes())
        return torch.sparse.mm(csr, x)

    return product


class _Training:
    def __init__(self, dataset: Dataset, product: Product, seed: int) -> None:
        torch.manual_seed(seed)
        self.dataset, self.product = dataset, product
        shapes = (dataset.features.size(1), _HIDDEN), (_HIDDEN, int(dataset.labels.max()) + 1)
        self.first, self.second = (
            torch.nn.init.xavier_uniform_(
                torch.empty(shape, device=dataset.labels.device, requires_grad=True)
            )
            for shape in shapes
        )
        self.optimizer = torch.optim.Adam([self.first], lr=0.01, weight_decay=5e-4)
        self.optimizer.add_param_group({"params": [self.second], "weight_decay": 0})

    def logits(self, training: bool) -> Tensor:
        adj, features = self.dataset[:2]
        values = features.storage.value()
        assert values is not None
        features = features.set_value(functional.dropout(values, 0.5, training), "coo")
        hidden = self.product(adj, self.product(features, self.first)).relu()
        return self.product(adj, functional.dropout(hidden, 0.5, training) @ self.second)

    def epoch(self) -> float:
        """Returns the seconds it took."""
        start, mask = time.perf_counter(), self.dataset.train_mask
        self.optimizer.zero_grad()
        loss = functional.cross_entropy(self.logits(True)[mask], self.dataset.labels[mask])
        torch.autograd.backward(loss)
        self.optimizer.step()
        loss.item()  # waits for a GPU
        return time.perf_counter() - start

    @torch.no_grad()
    def test_accuracy(self) -> float:
        is_right = self.logits(False).argmax(1) == self.dataset.labels
        return is_right[self.dataset.test_mask].float().mean().item()


def run(dataset: Dataset, seeds: int, epochs: int) -> None:
    print(
        f"GCN on {dataset.adj.size(0):,} nodes and {dataset.adj.nnz():,} entries, {epochs} epochs"
    )
    dataset = dataset._replace(adj=gcn_norm(dataset.adj))
    accuracies = []
    for seed in range(seeds):
        training = _Training(dataset, _by_fastsparse, seed)
        for _ in range(epochs):
            training.epoch()
        accuracies.append(training.test_accuracy())
        print(f"seed {seed}: test accuracy {accuracies[-1]:.1%}", flush=True)
    if seeds > 1:
        print(f"mean test accuracy over {seeds} seeds: {statistics.mean(accuracies):.1%}")

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse (CSR|invariant)")
        rivals = [
            _Training(dataset, product, 0) for product in (_by_fastsparse, _by_torch(dataset))
        ]
        turns = [[rival.epoch() for rival in rivals] for _ in range(_TIMED_EPOCHS)]
    ours, theirs = (statistics.median(seconds) for seconds in zip(*turns, strict=True))
    print(
        f"epoch time: {ours * 1e3:.1f} ms with fastsparse, "
        f"{theirs * 1e3:.1f} ms with torch.sparse.mm ({theirs / ours:.1f}x)"
    )
