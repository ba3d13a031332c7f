import statistics
import time
from collections.abc import Callable, Mapping

import torch

Run = Callable[[], torch.Tensor]

_SAMPLE_SECONDS = 0.002  # short calls are repeated to fill a sample


def _seconds_per_call(run: Run, calls: int, device: torch.device) -> float:
    if device.type != "cuda":
        start = time.perf_counter()
        for _ in range(calls):
            run()
        return (time.perf_counter() - start) / calls
    before, after = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    before.record()
    for _ in range(calls):
        run()
    after.record()
    after.synchronize()
    return before.elapsed_time(after) / 1000 / calls


def median_seconds(runs: Mapping[str, Run], rounds: int, device: torch.device) -> dict[str, float]:
    """The runs take turns, so that a drift in clock speed falls on all alike."""
    calls = {
        name: 1 + int(_SAMPLE_SECONDS / _seconds_per_call(run, 1, device))
        for name, run in runs.items()
    }
    samples = [
        {name: _seconds_per_call(run, calls[name], device) for name, run in runs.items()}
        for _ in range(rounds)
    ]
    return {name: statistics.median(sample[name] for sample in samples) for name in runs}


def copy_bandwidth(device: torch.device) -> float:
    """Bytes read and written per second."""
    source = torch.zeros(
        1 << (30 if device.type == "cuda" else 20), dtype=torch.uint8, device=device
    )
    target = source.clone()
    return 2 * len(source) / median_seconds({"": lambda: target.copy_(source)}, 9, device)[""]
