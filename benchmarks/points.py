"""Times neighbour search, point sampling and splines on the CPU, with index construction.

Each ratio is a peer's time over ours, for the best of that peer's settings. Below 1 is a loss.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import fpsample
import numpy as np
import torch
import vesin
from harness import clouds, points
from harness.operation import OURS
from harness.options import add_peer_python
from harness.peer import Peer
from harness.points import CUTOFF, NUM_SAMPLES, Call, K
from harness.timing import median_seconds, turn_of
from pykdtree.kdtree import KDTree
from scipy.spatial import cKDTree
from torch import Tensor

import fastsparse

# SciPy's default tree, and the one that is quickest to build.
SCIPY_TREES = {"median": {}, "midpoint": {"balanced_tree": False, "compact_nodes": False}}


@dataclass
class Case:
    name: str
    calls: dict[str, Call]  # a peer's settings follow its name after a colon
    summary: Callable[[Any], Any]  # of a result, on which all must agree
    original: tuple[Any, ...] = field(default=())  # the arguments of `prepare_in_peer`


def total_distance(x: Tensor, neighbors: Any) -> Tensor:
    """Ties and rounding may choose other neighbours, but hardly change this."""
    neighbors = torch.from_numpy(np.asarray(neighbors).astype(np.int64)).view(len(x), -1)
    return (x[neighbors] - x[:, None]).norm(dim=2).sum(1)


def knn_case(shape: str, count: int) -> Case:
    x, workers = clouds.cloud(shape, count), torch.get_num_threads()
    wide = x.double().numpy()

    def by_scipy(**options: bool) -> Any:
        return cKDTree(wide, **options).query(wide, K, workers=workers)[1]

    calls = {f"SciPy: {name}": partial(by_scipy, **each) for name, each in SCIPY_TREES.items()}
    others = {"pykdtree": lambda: KDTree(x.numpy()).query(x.numpy(), K)[1]}
    return Case(
        f"{shape} {count}",
        {OURS: points.knn(fastsparse, shape, count), **calls, **others},
        partial(total_distance, x),
        ("torch_cluster", points.knn, shape, count),
    )


def radius_for(x: Tensor, mean_neighbors: int) -> float:
    queries, r = x[:: len(x) // 2000], 1e-4
    while fastsparse.radius(x, queries, r, max_num_neighbors=None).size(1) < (
        (mean_neighbors + 1) * len(queries)
    ):
        r *= 1.05
    return r


def radius_case(shape: str, count: int) -> Case:
    x = clouds.cloud(shape, count)
    r, wide = radius_for(x, 24), x.double().numpy()

    def by_scipy(**options: bool) -> int:
        """It lists each pair in one direction only, and in no order."""
        return 2 * len(cKDTree(wide, **options).query_pairs(r, output_type="ndarray"))

    calls = {f"SciPy: {name}": partial(by_scipy, **each) for name, each in SCIPY_TREES.items()}
    ours = {OURS: lambda: fastsparse.radius_graph(x, r, max_num_neighbors=None).size(1)}
    return Case(f"{shape} {count}", {**ours, **calls}, float)


def fps_case(shape: str, count: int) -> Case:
    x = clouds.cloud(shape, count)

    def mean_gap(samples: Any) -> float:
        """fpsample starts at another point, so samples agree only in how well they cover."""
        gaps = cKDTree(x.numpy()[np.asarray(samples)]).query(x.numpy())[0]
        return 100 + float(np.log(gaps.max()))

    by_buckets = partial(fpsample.bucket_fps_kdline_sampling, x.numpy(), NUM_SAMPLES, start_idx=0)
    calls = {f"fpsample: height {height}": partial(by_buckets, height) for height in (7, 9)}
    return Case(
        f"{shape} {count}",
        {OURS: points.fps(fastsparse, shape, count), **calls},
        mean_gap,
        ("torch_cluster", points.fps, shape, count),
    )


def batch_case(width: int) -> Case:
    x, batch = clouds.cloud("uniform", 32 * 1024, width), torch.arange(32 * 1024) // 1024
    parts, first = x.view(32, 1024, width), 1024 * torch.arange(32).view(-1, 1, 1)

    def by_cdist(each: Tensor) -> Tensor:
        return torch.cdist(each, each).topk(K, largest=False).indices

    calls = {
        OURS: lambda: fastsparse.knn(x, x, K, batch, batch)[1],
        "cdist: whole": lambda: by_cdist(parts) + first,
        "cdist: by cloud": lambda: torch.stack([by_cdist(each) for each in parts]) + first,
    }
    return Case(f"32 x 1024 x {width}", calls, partial(total_distance, x))


def periodic_case(count: int) -> Case:
    pos, cell = clouds.crystal(count)
    search = vesin.NeighborList(cutoff=CUTOFF, full_list=True)
    calls = {
        OURS: lambda: len(fastsparse.periodic_radius_graph(pos, CUTOFF, cell)[1]),
        "vesin": lambda: len(search.compute(pos.numpy(), cell.numpy(), True, "PS", copy=False)[1]),
    }
    return Case(f"{count} atoms", calls, float)


def cases_of(kind: str, counts: list[int]) -> Iterator[Case]:
    if make := {"knn": knn_case, "radius": radius_case, "fps": fps_case}.get(kind):
        yield from (make(shape, count) for count in counts for shape in clouds.SHAPES)
    elif kind == "batches":
        yield from map(batch_case, (3, 64))
    elif kind == "periodic":
        yield from map(periodic_case, (64, 1000, 30_000))
    elif kind == "molecules":
        calls, original = {OURS: points.molecule_graphs(fastsparse)}, points.molecule_graphs
        yield Case("512 x 20", calls, lambda e: np.bincount(e[0]), ("torch_cluster", original))
    else:
        for name in points.SPLINES:
            calls = {OURS: points.spline_step(fastsparse, name)}
            yield Case(name, calls, np.asarray, ("torch_spline_conv", points.spline_step, name))


def measure(case: Case, peer: Peer | None) -> str:
    results = {name: call() for name, call in case.calls.items()}
    turns = {name: turn_of(call) for name, call in case.calls.items()}
    if peer is not None and case.original:
        results[case.original[0]] = peer.call(points.prepare_in_peer, *case.original)
        turns[case.original[0]] = peer.turn
    expected = case.summary(results.pop(OURS))
    for name, result in results.items():
        if not np.allclose(case.summary(result), expected, rtol=1e-3, atol=1e-5):
            raise SystemExit(f"{case.name}: the results differ from those of {name}")
    seconds = median_seconds(turns, 0.2)
    ours = seconds.pop(OURS)
    best = {
        name.split(":")[0]: seconds[name] for name in sorted(seconds, key=lambda n: -seconds[n])
    }
    ratios = ", ".join(f"{name} {time / ours:.2f}x" for name, time in sorted(best.items()))
    return f"{case.name:18}{ours * 1e3:9.2f} ms  {ratios}"


def growth(kind: str, shape: str, count: int) -> float:
    """Of the time per point, at ten times the points."""

    def call_at(size: int) -> Call:
        if kind == "fps of a tenth":
            return points.fps(fastsparse, shape, size, size // 10)
        return next(c for c in cases_of(kind, [size]) if c.name.startswith(shape)).calls[OURS]

    seconds = median_seconds({str(size): turn_of(call_at(size)) for size in (count, 10 * count)})
    return seconds[str(10 * count)] / seconds[str(count)] / 10


def main() -> None:
    kinds = ["knn", "radius", "fps", "batches", "molecules", "periodic", "splines", "growth"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=kinds, default=kinds)
    parser.add_argument("--points", nargs="+", type=int, default=[100_000])
    parser.add_argument("--no-originals", action="store_true", help="start no other interpreter")
    add_peer_python(parser)
    options = parser.parse_args()
    peer = None if options.no_originals else Peer(options.peer_python)
    for kind in options.cases:
        if kind == "growth":
            for grown in "knn", "radius", "fps", "fps of a tenth":
                ratios = (f"{s} {growth(grown, s, options.points[0]):.2f}x" for s in clouds.SHAPES)
                print(f"{kind:10}{grown:32}{', '.join(ratios)}", flush=True)
            continue
        for case in cases_of(kind, options.points):
            print(f"{kind:10}{measure(case, peer)}", flush=True)
    if peer is not None:
        peer.close()


if __name__ == "__main__":
    main()
