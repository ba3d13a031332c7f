"""The one form in which every study gives its results, and the files that keep them."""

import gc
import json
import os
import platform
import sys
import time
import traceback
from argparse import Namespace
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch

from .operation import OURS, library, reason_of
from .timing import CPU

_ENVIRONMENT = (
    "THP_MEM_ALLOC_ENABLE",
    "FASTSPARSE_CPU_ISA",
    "ATEN_CPU_CAPABILITY",
    "FBGEMM_ENABLE_INSTRUCTIONS",
    "MKL_ENABLE_INSTRUCTIONS",
)


@dataclass
class Result:
    """One case: an operation, layer or model, on one subject, at one width."""

    name: str
    subject: str
    width: int
    entries: int | None = None
    # By contender.
    seconds: dict[str, float] = field(default_factory=dict)
    peak_bytes: dict[str, int] = field(default_factory=dict)
    wrong: list[str] = field(default_factory=list)  # these are not timed
    failed: dict[str, str] = field(default_factory=dict)
    # Whatever else the study measures, by its heading.
    figures: dict[str, float] = field(default_factory=dict)
    # `record` fills these in.
    study: str = ""
    setup: dict[str, Any] = field(default_factory=dict)
    finished: float = 0

    @property
    def title(self) -> str:
        return f"{self.name} on {self.subject} at width {self.width}" if self.subject else self.name

    @property
    def is_fault(self) -> bool:
        """Whether fastsparse raised or was wrong."""
        return any(name.startswith(OURS) for name in (*self.wrong, *self.failed))

    def speedups(self) -> dict[str, float]:
        """Each peer's time over ours, so below 1 is a loss."""
        return _over_ours(self.seconds)

    def savings(self) -> dict[str, float]:
        """Each peer's peak of memory over ours."""
        return _over_ours(self.peak_bytes)


def _over_ours(values: Mapping[str, float]) -> dict[str, float]:
    if not values.get(OURS):
        return {}
    return {name: each / values[OURS] for name, each in values.items() if not name.startswith(OURS)}


# By a label to show. A case that does not apply returns None.
Cases = Mapping[str, Callable[[], Result | None]]


def _machine(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return f"{next(names, platform.machine())} with {torch.backends.cpu.get_cpu_capability()}"


def setup_of(options: Namespace) -> dict[str, Any]:
    """What a result depends on, besides its case."""
    device = getattr(options, "device", CPU)
    return {
        "device": device.type,
        "machine": _machine(device),
        "threads": options.threads,
        "scale": getattr(options, "scale", 1),
        "torch": torch.__version__,
        "fastsparse": library(OURS).__version__,
        "environment": {name: os.environ[name] for name in _ENVIRONMENT if name in os.environ},
    }


def record(study: str, cases: Cases, options: Namespace, **setup: object) -> list[Result]:
    """Runs the cases, and adds each to the study's file as it ends.

    So a run that is interrupted, or is out of time, keeps what it has. A case that raises is
    returned as a fault, and the others still run.
    """
    setup = setup_of(options) | setup
    deadline = time.monotonic() + 60 * options.minutes
    options.output.mkdir(parents=True, exist_ok=True)
    results, left = [], list(cases)
    gc.freeze()  # or each collection would walk through all of torch
    try:
        while left and time.monotonic() < deadline:
            print(f"[{len(cases) - len(left) + 1}/{len(cases)}] {left[0]}", file=sys.stderr)
            try:
                result = cases[left[0]]()
                library(OURS).check_errors()
            except Exception as error:  # outside any contender, so there is nothing to keep
                traceback.print_exc()
                failed = {f"{OURS}'s benchmark": reason_of(error)}
                results.append(Result(left[0], "", 0, failed=failed))
                result = None
            if result is not None:
                result.study, result.setup, result.finished = study, setup, time.time()
                with (options.output / f"{study}.jsonl").open("a") as file:
                    print(json.dumps(asdict(result)), file=file)
                results.append(result)
            del left[0]
            gc.collect()  # some peers' operands are in reference cycles
    except KeyboardInterrupt:
        print("interrupted")
    finally:
        gc.unfreeze()
    if left:
        print(f"left out for lack of time: {len(left)} cases, from {left[0]}")
    return results


def read(folder: Path) -> list[Result]:
    """The latest result of each case on each kind of device, from the folder's .jsonl files."""
    results = []
    for path in sorted(folder.glob("*.jsonl")):
        for number, line in enumerate(path.read_text().splitlines(), 1):
            try:
                results.append(Result(**json.loads(line)))
            except (TypeError, ValueError):
                raise SystemExit(f"{path}:{number} is not a result of the benchmark") from None
    latest = {
        (each.study, each.name, each.subject, each.width, each.setup["device"]): each
        for each in sorted(results, key=lambda each: each.finished)
    }
    return list(latest.values())
