"""Interleaved timing: contenders take turns, so that drift in the machine touches all alike."""

import statistics
import time
from collections.abc import Callable, Mapping

# Times calls for about this many seconds, and returns the duration of each.
Turn = Callable[[float], list[float]]

ROUNDS = 3


def time_calls(call: Callable[[], object], seconds: float, warms_below: float = 3) -> list[float]:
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


def turn_of(call: Callable[[], object]) -> Turn:
    return lambda seconds: time_calls(call, seconds)


def median_seconds(
    turns: Mapping[str, Turn], seconds_per_turn: float = 0.03, rounds: int = ROUNDS
) -> dict[str, float]:
    durations: dict[str, list[float]] = {name: [] for name in turns}
    for _ in range(rounds):
        for name, turn in turns.items():
            durations[name] += turn(seconds_per_turn)
    return {name: statistics.median(values) for name, values in durations.items()}
