"""The memory that a call needs."""

import gc
import itertools
import os
from collections.abc import Callable
from typing import TypeVar

import torch

from .timing import CPU

_Result = TypeVar("_Result")


def with_peak_bytes(call: Callable[[], _Result], device: torch.device = CPU) -> tuple[_Result, int]:
    """The result, and the most bytes held at once by tensors that the call allocated."""
    gc.collect()  # garbage that was freed during the call would hide a part of its peak
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        return call(), torch.cuda.max_memory_allocated(device) - before
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or each start and stop is printed
    with torch.autograd.profiler.profile(profile_memory=True, use_kineto=True) as profile:
        result = call()
    events = profile.kineto_results.events()
    changes = sorted((e.start_ns(), e.nbytes()) for e in events if e.name() == "[memory]")
    return result, max(itertools.accumulate((size for _, size in changes), initial=0))
