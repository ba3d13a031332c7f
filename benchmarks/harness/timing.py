"""Interleaved timing: contenders take turns, so that drift in the machine touches all alike."""

import random
import statistics
import time
from collections.abc import Callable, Mapping

import torch

# Times calls for about this many seconds, and returns the duration of each.
Turn = Callable[[float], list[float]]

ROUNDS = 5
CPU = torch.device("cpu")
# Long enough for one pool's threads to stop spinning before another's are timed.
_SETTLE_SECONDS = 0.02


def time_calls(call: Callable[[], object], seconds: float, warms_below: float = 1) -> list[float]:
    """The first call wins back caches and memory from other contenders, unless it is a long one."""
    durations: list[float] = []
    while (
        not durations
        or (sum(durations) < seconds and len(durations) < 500)
        or (len(durations) == 1 and durations[0] < warms_below)
    ):
        start = time.perf_counter()
        call()
        durations.append(time.perf_counter() - start)
    return durations[1:] or durations


def _time_on_gpu(call: Callable[[], object], seconds: float) -> list[float]:
    """Calls are queued back to back, as in a program. The first warms, and sets their number."""

    def mean_of(count: int) -> float:
        before, after = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        before.record()
        for _ in range(count):
            call()
        after.record()
        after.synchronize()
        return before.elapsed_time(after) / 1000 / count

    return [mean_of(1 + int(seconds / 10 / max(mean_of(1), 1e-5)))]


def turn_of(call: Callable[[], object], device: torch.device = CPU) -> Turn:
    timer = _time_on_gpu if device.type == "cuda" else time_calls
    return lambda seconds: timer(call, seconds)


def with_own_threads(turn: Turn) -> Turn:
    def take(seconds: float) -> list[float]:
        time.sleep(_SETTLE_SECONDS)
        durations = turn(seconds)
        time.sleep(_SETTLE_SECONDS)
        return durations

    return take


def seconds_by_round(
    turns: Mapping[str, Turn], seconds_per_turn: float = 0.02, rounds: int = ROUNDS
) -> dict[str, list[float]]:
    """The median of each turn. The order is shuffled, so nobody always inherits the same state.

    A contender that has taken five times the best time twice has lost, and sits out the rest.
    """
    medians: dict[str, list[float]] = {name: [] for name in turns}
    names = list(turns)
    for number in range(rounds):
        for name in random.sample(names, len(names)):
            medians[name].append(statistics.median(turns[name](seconds_per_turn)))
        best = min(min(each) for each in medians.values())
        names = [name for name in names if number == 0 or min(medians[name]) < max(5 * best, 0.05)]
    return medians


def median_seconds(
    turns: Mapping[str, Turn], seconds_per_turn: float = 0.02, rounds: int = ROUNDS
) -> dict[str, float]:
    by_round = seconds_by_round(turns, seconds_per_turn, rounds)
    return {name: statistics.median(each) for name, each in by_round.items()}
