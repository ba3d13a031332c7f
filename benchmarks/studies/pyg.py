"""Compares PyG programs with and without accelerate_pyg() in one process."""

from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor

import fastsparse

from ..harness import timing
from ..harness.operation import OURS

ONEDNN = "oneDNN"
# Returns the results and the gradients.
Step = Callable[[], Sequence[Tensor]]


def switch_to(contender: str) -> None:
    fastsparse.accelerate_pyg(contender.startswith(OURS))


def agree(ours: Sequence[Tensor], theirs: Sequence[Tensor]) -> bool:
    """A gradient that is zero in theory, as that of a key's bias, is all rounding error."""
    floor = 1e-5 * max(each.norm() for each in theirs)
    return all(
        (actual - expected).norm() <= 1e-3 * expected.norm() + floor
        for actual, expected in zip(ours, theirs, strict=True)
    )


def median_seconds(
    steps: Mapping[str, Step], seconds_per_turn: float, rounds: int, device: torch.device
) -> dict[str, float]:
    def wait() -> None:
        if device.type == "cuda":
            torch.cuda.synchronize(device)

    def turn(contender: str) -> timing.Turn:
        def finish_step() -> None:
            steps[contender]()
            wait()

        def take(seconds: float) -> list[float]:
            switch_to(contender)
            wait()
            # Switching off has made us forget the graph. PyG has nothing to win back.
            warms_below = 3 if contender.startswith(OURS) else 0.25
            return timing.time_calls(finish_step, seconds, warms_below)

        return take

    return timing.median_seconds({name: turn(name) for name in steps}, seconds_per_turn, rounds)
