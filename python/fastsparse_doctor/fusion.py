"""Runs layers in plain PyTorch as they are written and fused, and compares results and times."""

import contextlib
import statistics
import time
from collections.abc import Iterator

import torch
from torch import Tensor, nn

import fastsparse
from fastsparse._fuse import layers

from .report import Facts

WIDTH, DEGREE, STEPS = 64, 16, 5
# Enough for the device to fuse them.
EDGES = {"cpu": 1 << 15, "cuda": 1 << 19}
# Of a result or gradient in float32, as a share of its norm.
_TOLERANCE = 1e-4


class Sum(nn.Module):
    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        source, target = edge_index
        return torch.zeros_like(x).index_add_(0, target, x[source])


class Maximum(nn.Module):
    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        source, target = edge_index
        messages = x[source] - x[target]
        index = target[:, None].expand_as(messages)
        return torch.zeros_like(x).scatter_reduce(0, index, messages, "amax", include_self=False)


class Gated(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.key, self.query = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        source, target = edge_index
        gate = torch.sigmoid(self.key(x)[target] + self.query(x)[source])
        return torch.zeros_like(x).index_add_(0, target, gate * x[source])


class EdgeNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        first, second = nn.Linear(2 * WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)
        self.network = nn.Sequential(first, nn.SiLU(), second, nn.SiLU())

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        source, target = edge_index
        messages = self.network(torch.cat([x[target], x[source]], 1))
        return torch.zeros_like(x).index_add_(0, target, messages)


LAYERS = {"sum": Sum, "maximum": Maximum, "gated sum": Gated, "edge network": EdgeNetwork}


class _Training:
    """A layer with its input."""

    def __init__(self, name: str, device: torch.device) -> None:
        torch.manual_seed(0)
        self.device, self.layer = device, LAYERS[name]().to(device)
        nodes = EDGES[device.type] // DEGREE
        self.x = torch.randn(nodes, WIDTH, device=device, requires_grad=True)
        self.upstream = torch.randn_like(self.x)
        self.edge_index = torch.randint(nodes, (2, EDGES[device.type]), device=device)

    def step(self, edge_index: Tensor) -> list[Tensor]:
        """The result, and the gradients."""
        out = self.layer(self.x, edge_index)
        leaves = self.x, *self.layer.parameters()
        return [out.detach(), *torch.autograd.grad(out, leaves, self.upstream)]

    def milliseconds(self, on_new_graphs: bool = False) -> float:
        times = []
        for step in range(STEPS):
            edge_index = self.edge_index.roll(step + 1, 1) if on_new_graphs else self.edge_index
            start = self._clock()
            self.step(edge_index)
            times.append(self._clock() - start)
        return 1e3 * statistics.median(times)

    def _clock(self) -> float:
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)
        return time.perf_counter()


@contextlib.contextmanager
def _fusion() -> Iterator[None]:
    """What `python -m fastsparse run` does for a program that does not import PyG."""
    layers.install()
    try:
        yield
    finally:
        layers.install(False)


def compare_layer(name: str, device: str) -> Facts:
    training = _Training(name, torch.device(device))
    fastsparse.pyg_report(reset=True)
    expected, unfused_ms = training.step(training.edge_index), training.milliseconds()
    with _fusion():
        actual, fused_ms = training.step(training.edge_index), training.milliseconds()
        new_graph_ms = training.milliseconds(on_new_graphs=True)
    fastsparse.check_errors()

    report = fastsparse.pyg_report(reset=True)
    errors = [(a - b).norm() / b.norm() for a, b in zip(actual, expected, strict=True)]
    error, problem = torch.stack(errors).max().item(), None
    # Only then are the two sides what their names say.
    if [dict(counts) for counts in report.values()] != [{"fused": 1 + 2 * STEPS}]:
        problem = f"was not fused in every call:\n{report}"
    elif not error <= _TOLERANCE:
        problem = f"differs from the unfused one by {error:.1e} of its norm"
    return {
        "layer": name,
        "edges": training.edge_index.size(1),
        "features": WIDTH,
        "unfused_ms": unfused_ms,
        "fused_ms": fused_ms,
        "new_graph_ms": new_graph_ms,
        "error": error if error < float("inf") else None,  # JSON has no NaN
        "problem": problem,
    }


def compare_layers(device: str) -> list[Facts]:
    torch.set_float32_matmul_precision("highest")  # some containers switch TF32 on
    return [compare_layer(name, device) for name in LAYERS]
