"""Neighbour search and point sampling, beside the plain torch that programs use without them."""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

import fastsparse

from .cases import OURS, Case
from .timing import Run

_K = 16
# The peers hold this many distances at once.
_MOST_DISTANCES = 1 << 28


def _total_length(x: Tensor, neighbors: Tensor) -> Tensor:
    """Ties and rounding may choose other neighbours, but hardly change this."""
    return (x[neighbors.view(len(x), _K)] - x[:, None]).norm(dim=2).sum()


def _blocks_of_distances(clouds: Tensor) -> Iterator[Tensor]:
    rows = max(_MOST_DISTANCES // (clouds.size(0) * clouds.size(1)), 1)
    return (torch.cdist(queries, clouds) for queries in clouds.split(rows, 1))


def _knn_by_torch(clouds: Tensor) -> Tensor:
    nearest = [each.topk(_K, largest=False).indices for each in _blocks_of_distances(clouds)]
    first = torch.arange(len(clouds), device=clouds.device).view(-1, 1, 1) * clouds.size(1)
    return _total_length(clouds.flatten(0, 1), torch.cat(nearest, 1) + first)


def _radius_by_torch(clouds: Tensor, r: float) -> Tensor:
    return torch.tensor(sum(len((each < r).nonzero()) for each in _blocks_of_distances(clouds)))


def _fps_by_torch(clouds: Tensor, count: int) -> Tensor:
    examples = torch.arange(len(clouds), device=clouds.device)
    distances, chosen = torch.full_like(clouds[..., 0], torch.inf), [torch.zeros_like(examples)]
    while len(chosen) < count:
        to_last = (clouds - clouds[examples, chosen[-1], None]).square().sum(2)
        distances = distances.minimum(to_last)
        chosen.append(distances.argmax(1))
    return torch.stack(chosen, 1).flatten()


def _cases_of(clouds: Tensor) -> Iterator[Case]:
    num_clouds, size, width = clouds.shape
    x, name = clouds.flatten(0, 1), f"{num_clouds} x {size}"
    batch = torch.arange(len(x), device=x.device) // size if num_clouds > 1 else None
    least_bytes = x.nbytes + 16 * _K * len(x)
    runs: dict[str, Run] = {
        OURS: lambda: _total_length(x, fastsparse.knn(x, x, _K, batch, batch)[1]),
        "cdist": partial(_knn_by_torch, clouds),
    }
    yield Case(f"knn, {name}", width, runs, least_bytes)
    if width > 3:
        return
    # Its square lies between two whole numbers, where no distance does.
    r = (int(256**2 * (4 / size) ** (2 / 3)) + 0.5) ** 0.5
    runs = {
        OURS: lambda: torch.tensor(fastsparse.radius(x, x, r, batch, batch, None).size(1)),
        "cdist": partial(_radius_by_torch, clouds, r),
    }
    yield Case(f"radius, {name}", width, runs, least_bytes)
    count = min(size // 4, 1024)
    runs = {
        OURS: lambda: fastsparse.fps(x, batch, None, False, num_clouds, num_points=count) % size,
        "torch": partial(_fps_by_torch, clouds, count),
    }
    yield Case(f"fps, {name}", width, runs, x.nbytes)


def point_cases(scale: float, device: torch.device) -> Iterator[Case]:
    """Coordinates are small whole numbers, so that even cdist's products are exact."""
    for num_clouds, size, width in (512, 20, 3), (32, 1024, 3), (32, 1024, 64), (1, 200_000, 3):
        shape = max(int(num_clouds * scale), 1), max(int(size * scale), 20), width
        yield from _cases_of(torch.randint(256, shape, device=device).float())
