"""Varies the constants of cuda/tuning.h, one at a time."""

from functools import partial

import torch
from torch import Tensor

from .timing import Run, median_seconds

CHOICES = {
    "l2_percent": (1, 30, 45, 80),
    "narrowest_tile": (32, 64, 256),
    "reuse": (2, 32),
    "entries_per_group": (1, 2, 8, 16),
    "piece_steps": (8, 16, 64, 128),
    "most_slots": (1 << 15, 1 << 17),
    "warps_per_block": (1, 2),
}


def _tuned(run: Run, name: str, value: int) -> Tensor:
    default = torch.ops.fastsparse._tune(name, value)
    try:
        return run()
    finally:
        torch.ops.fastsparse._tune(name, default)


def speedups(run: Run, rounds: int, device: torch.device) -> dict[str, float]:
    """How much faster each setting makes `run`."""
    runs: dict[str, Run] = {
        f"{name}={value}": partial(_tuned, run, name, value)
        for name, values in CHOICES.items()
        for value in values
    }
    # The baseline pays for the same two extra calls.
    default = torch.ops.fastsparse._tune("reuse", 1)
    torch.ops.fastsparse._tune("reuse", default)
    runs["default"] = partial(_tuned, run, "reuse", default)
    seconds = median_seconds(runs, rounds, device)
    baseline = seconds.pop("default")
    return {setting: baseline / time for setting, time in seconds.items()}
