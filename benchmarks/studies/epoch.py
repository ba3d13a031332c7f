"""A three-layer GCN, trained in whichever interpreter imports this."""

import itertools
from pathlib import Path

import torch

from ..harness import graphs
from ..harness.peer import hold
from ..operations import products

WIDTHS = (128, 128, 128, 40)


def _peak_bytes() -> int:
    """Unlike getrusage's, this peak is not inherited from the parent process."""
    return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])


def prepare(contender: str, nodes: int, edges: int) -> tuple[int, float, int]:
    """Holds an epoch. Returns the entries, the second epoch's loss and the process's peak bytes."""
    graph = graphs.power_law("generated", nodes, edges)
    graph.value.div_(graph.rowptr.diff()[graph.row])
    product = products.DIFFERENTIABLE[contender](graph)
    x = graphs.features(nodes, WIDTHS[0])
    labels = x[:, : WIDTHS[-1]].argmax(1)
    weights = [
        graphs.features(*shape, seed=seed).requires_grad_()
        for seed, shape in enumerate(itertools.pairwise(WIDTHS))
    ]
    optimizer = torch.optim.SGD(weights, lr=0.1)

    def epoch() -> float:
        hidden = x
        for weight in weights:
            hidden = product((hidden if hidden is x else hidden.relu()) @ weight)
        loss = torch.nn.functional.cross_entropy(hidden, labels)
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        return loss.item()

    hold(epoch)
    epoch()
    return graph.nnz, epoch(), _peak_bytes()
