"""Searches in batches of clouds, beside the plain torch that programs use without them."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

from ..harness.graphs import Setting
from ..harness.operation import OURS, Call, Operation, library, require
from . import clouds as shapes

K = 16
# The peers hold this many distances at once.
_MOST_DISTANCES = 1 << 28


def _clouds(count: int, size: int, width: int, setting: Setting) -> Tensor:
    """Coordinates are small whole numbers, so that even cdist's products are exact."""
    require(count > 1 or setting.device.type != "cpu" or setting.scale < 1)
    count, size = max(int(count * setting.scale), 1), max(int(size * setting.scale), 20)
    points = (shapes.cloud("uniform", count * size, width) * 256).floor()
    return points.view(count, size, width).to(setting.device)


def _flat(clouds: Tensor) -> tuple[Tensor, Tensor | None]:
    x = clouds.flatten(0, 1)
    return x, torch.arange(len(x), device=x.device) // clouds.size(1) if len(clouds) > 1 else None


def _blocks_of_distances(clouds: Tensor) -> Iterator[Tensor]:
    rows = max(_MOST_DISTANCES // (clouds.size(0) * clouds.size(1)), 1)
    return (torch.cdist(queries, clouds) for queries in clouds.split(rows, 1))


def _knn_by_us(clouds: Tensor, _: int) -> Call:
    (x, batch), knn = _flat(clouds), library(OURS).knn
    return lambda: knn(x, x, K, batch, batch)[1]


def _nearest(clouds: Tensor) -> Tensor:
    return torch.cat(
        [each.topk(K, largest=False).indices for each in _blocks_of_distances(clouds)], 1
    )


def _knn_by_cloud(clouds: Tensor, _: int) -> Call:
    require(clouds.is_cpu)
    return lambda: torch.cat([_nearest(each) for each in clouds.split(1)])


def _total_distances(clouds: Tensor, neighbors: Tensor) -> Tensor:
    """Ties may choose other neighbours, but do not change this."""
    count, size, width = clouds.shape
    within = (neighbors.view(count, size * K, 1) % size).expand(-1, -1, width)
    found = clouds.gather(1, within).view(count, size, K, width)
    return (found - clouds[:, :, None]).norm(dim=3).sum(2).flatten()


def _radius(clouds: Tensor) -> float:
    """Its square lies between two whole numbers, where no distance does."""
    return (int(256**2 * (4 / clouds.size(1)) ** (2 / 3)) + 0.5) ** 0.5


def _radius_by_us(clouds: Tensor, _: int) -> Call:
    (x, batch), radius = _flat(clouds), library(OURS).radius
    return lambda: torch.tensor(radius(x, x, _radius(clouds), batch, batch, None).size(1))


def _radius_by_torch(clouds: Tensor) -> Tensor:
    r = _radius(clouds)
    return torch.tensor(sum(len((each < r).nonzero()) for each in _blocks_of_distances(clouds)))


def _num_samples(clouds: Tensor) -> int:
    return min(clouds.size(1) // 4, 1024)


def _fps_by_us(clouds: Tensor, _: int) -> Call:
    (x, batch), fps, count = _flat(clouds), library(OURS).fps, _num_samples(clouds)
    return lambda: fps(x, batch, None, False, len(clouds), num_points=count) % clouds.size(1)


def _fps_by_torch(clouds: Tensor) -> Tensor:
    examples = torch.arange(len(clouds), device=clouds.device)
    distances, chosen = torch.full_like(clouds[..., 0], torch.inf), [torch.zeros_like(examples)]
    while len(chosen) < _num_samples(clouds):
        to_last = (clouds - clouds[examples, chosen[-1], None]).square().sum(2)
        distances = distances.minimum(to_last)
        chosen.append(distances.argmax(1))
    return torch.stack(chosen, 1).flatten()


def _subjects(*sizes: tuple[int, int, int]) -> dict[str, Callable[[Setting], Tensor]]:
    return {"x".join(map(str, each)): partial(_clouds, *each) for each in sizes}


_IN_SPACE = (512, 20, 3), (32, 1024, 3), (1, 200_000, 3)

OPERATIONS = [
    Operation(
        "knn_batches",
        (K,),
        {
            OURS: _knn_by_us,
            "cdist: whole": lambda clouds, _: partial(_nearest, clouds),
            "cdist: by cloud": _knn_by_cloud,
        },
        lambda clouds, _: _total_distances(clouds.double(), _nearest(clouds.double())),
        extract=_total_distances,
        subjects=_subjects(*_IN_SPACE, (32, 1024, 64)),
    ),
    Operation(
        "radius_batches",
        (1,),
        {OURS: _radius_by_us, "cdist": lambda clouds, _: partial(_radius_by_torch, clouds)},
        lambda clouds, _: _radius_by_torch(clouds.double()),
        subjects=_subjects(*_IN_SPACE),
    ),
    Operation(
        "fps_batches",
        (1,),
        {OURS: _fps_by_us, "torch": lambda clouds, _: partial(_fps_by_torch, clouds)},
        lambda clouds, _: _fps_by_torch(clouds.double()),
        subjects=_subjects(*_IN_SPACE),
    ),
]
