"""The memory that a call needs."""

import itertools
import json
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import torch

_Result = TypeVar("_Result")


def with_peak_bytes(call: Callable[[], _Result]) -> tuple[_Result, int]:
    """The result, and the most bytes held at once by CPU tensors that the call allocated."""
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or each start and stop is printed
    with torch.profiler.profile(profile_memory=True, acc_events=True) as profile:
        result = call()
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "trace.json")
        profile.export_chrome_trace(str(trace))
        events = json.loads(trace.read_text())["traceEvents"]
    changes = sorted((e["ts"], e["args"]["Bytes"]) for e in events if e.get("name") == "[memory]")
    return result, max(itertools.accumulate(size for _, size in changes))
