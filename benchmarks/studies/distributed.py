"""Compares a sharded product with an all_gather of x: bytes received, peak memory and time.

Each method runs in new processes on this machine, over Gloo, and its result is checked.
"""

import argparse
import functools
import itertools
import multiprocessing
import os
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.distributed as dist
from numpy.typing import NDArray
from torch import Tensor

from fastsparse import SparseTensor
from fastsparse.distributed import ShardedSparseTensor, split_rows

from ..harness import graphs, report
from ..harness.operation import OURS, agrees, fingerprint
from ..harness.options import add_graphs, add_results
from ..harness.results import Result, record

# The call to time, and the number of rows of x that it receives.
Prepared = tuple[Callable[[], Tensor], int]


class OfRank(NamedTuple):
    received_bytes: int
    peak_bytes: int
    seconds: float
    result: NDArray[np.float64]


def by_sharding(block: SparseTensor, x: Tensor, bounds: list[int]) -> Prepared:
    adj = ShardedSparseTensor(block)
    return lambda: adj @ x, sum(adj.receive_counts())


def by_all_gather(block: SparseTensor, x: Tensor, bounds: list[int]) -> Prepared:
    """Of exactly the other ranks' rows: each rank broadcasts, so uneven shares need no padding."""
    whole = x.new_empty(bounds[-1], x.size(1))
    shares = whole.split(np.diff(bounds).tolist())

    def product() -> Tensor:
        shares[dist.get_rank()].copy_(x)
        for work in [dist.broadcast(part, rank, async_op=True) for rank, part in enumerate(shares)]:
            assert work is not None
            work.wait()
        return block @ whole

    return product, len(whole) - len(x)


METHODS = {"all_gather": by_all_gather, OURS: by_sharding}


def peak_bytes() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def run_rank(rank: int, method: str, folder: Path, bounds: list[int], width: int) -> OfRank:
    torch.set_num_threads(1)
    store = (folder / f"{method}.store").as_uri()
    dist.init_process_group("gloo", store, rank=rank, world_size=len(bounds) - 1)
    before = peak_bytes()
    block = torch.load(folder / f"{rank}.pt")
    x = torch.rand(block.size(0), width, generator=torch.Generator().manual_seed(rank))
    product, num_received = METHODS[method](block, x, bounds)
    durations = []
    for _ in range(6):
        dist.barrier()
        start = time.perf_counter()
        product()
        dist.barrier()
        durations.append(time.perf_counter() - start)
    peak = peak_bytes() - before
    result = fingerprint(product()) if block.size(0) > 0 else np.empty(0)
    dist.destroy_process_group()
    received = num_received * width * x.element_size()
    return OfRank(received, peak, statistics.median(durations[1:]), result)


def compare(source: str, num_ranks: int, split_method: str, width: int) -> Result | None:
    """A peak of memory is that of the largest rank."""
    graph = graphs.load(source)
    if graph.sizes[0] != graph.sizes[1]:
        print(f"{graph.name} is left out, as it is not square", file=sys.stderr)
        return None
    adj = SparseTensor(graph.row, None, graph.col, graph.value, graph.sizes)
    split = split_rows(adj, num_ranks, split_method)
    order = torch.cat([split.rows(rank) for rank in range(num_ranks)])
    x = torch.empty(graph.sizes[0], width)
    for rank in range(num_ranks):
        rows = split.rows(rank)
        x[rows] = torch.rand(len(rows), width, generator=torch.Generator().manual_seed(rank))
    # The fingerprint is linear, so that of the product is the product with that of x.
    terms = graph.value.double().numpy() * fingerprint(x)[graph.col]
    expected = np.bincount(graph.row, terms, graph.sizes[0])[order]

    # Children of a fork server do not inherit this process's peak.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["fastsparse.distributed"])
    result = Result(f"{num_ranks} ranks", f"{graph.name} by {split_method}", width, graph.nnz)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for rank in range(num_ranks):
            torch.save(split.block(adj, rank), folder / f"{rank}.pt")
        for method in METHODS:
            with context.Pool(num_ranks) as pool:
                tasks = [(rank, method, folder, split.bounds, width) for rank in range(num_ranks)]
                ranks = pool.starmap(run_rank, tasks, chunksize=1)
            if not agrees(np.concatenate([each.result for each in ranks]), expected, 1e-4):
                result.wrong.append(method)
                continue
            result.seconds[method] = ranks[0].seconds
            result.peak_bytes[method] = max(each.peak_bytes for each in ranks)
            received = sum(each.received_bytes for each in ranks)
            result.figures[f"MB received by {method}"] = received / 1e6
    return result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_graphs(parser, ["grid"])
    parser.add_argument("--ranks", nargs="+", type=int, default=[4])
    parser.add_argument("--splits", nargs="+", choices=["entries", "metis"], default=["entries"])
    parser.add_argument("--width", type=int, default=64)
    add_results(parser)


def run(options: argparse.Namespace) -> None:
    if min(options.ranks) < 2:
        raise SystemExit("an exchange needs at least 2 ranks")
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    cases = {
        f"{source}, {num_ranks} ranks, split by {method}": functools.partial(
            compare, source, num_ranks, method, options.width
        )
        for source, num_ranks, method in itertools.product(
            graphs.sources(options.graphs), options.ranks, options.splits
        )
    }
    report.show(record("distributed", cases, options, threads=1))
