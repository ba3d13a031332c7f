"""Measures one operation on one graph at one width."""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from . import graphs, products, scatters, structure
from .limits import limit_seconds
from .operation import OURS, REMOTE, agrees, fingerprint
from .peer import Peer, hold
from .timing import Turn, median_seconds, turn_of

OPERATIONS = {
    operation.name: operation
    for module in (products, scatters, structure)
    for operation in module.OPERATIONS
}

warnings.filterwarnings("ignore", "Sparse (CSR|invariant)")


@dataclass(frozen=True)
class Result:
    operation: str
    graph: str
    entries: int
    width: int
    seconds: dict[str, float]  # the fastest form of each family
    limit_seconds: float

    def speedup(self, family: str) -> float:
        return self.seconds[family] / self.seconds[OURS]


def _prepare_in_peer(name: str, contender: str, source: str, width: int) -> NDArray[np.float64]:
    operation = OPERATIONS[name]
    hold(None)
    call = operation.contenders[contender](graphs.load(source), width)
    hold(call)
    return fingerprint(operation.extract(call()))


def measure(name: str, source: str, width: int, peer: Peer, skipped: list[str]) -> Result:
    operation, graph = OPERATIONS[name], graphs.load(source)
    expected = fingerprint(operation.reference(graph, width))
    turns: dict[str, Turn] = {}
    for contender, prepare in operation.contenders.items():
        if contender.partition(":")[0] in skipped:
            continue
        if contender in REMOTE:
            actual = peer.call(_prepare_in_peer, name, contender, source, width)
            turns[contender] = peer.turn
        else:
            call = prepare(graph, width)
            actual = fingerprint(operation.extract(call()))
            turns[contender] = turn_of(call)
        if not agrees(actual, expected, operation.tolerance):
            raise SystemExit(f"{contender} is wrong: {name} on {graph.name} at width {width}")
    seconds: dict[str, float] = {}
    for contender, median in median_seconds(turns).items():
        family = contender.partition(":")[0]
        seconds[family] = min(median, seconds.get(family, median))
    return Result(
        name, graph.name, graph.nnz, width, seconds, limit_seconds(*operation.work(graph, width))
    )
