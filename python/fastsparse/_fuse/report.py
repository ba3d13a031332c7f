"""Counts the calls of each layer by what became of them, with their time and memory."""

from __future__ import annotations

import json
import os
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path
from typing import Any

from .sizes import TOO_SMALL

FUSED = "fused"
PARTLY_FUSED = "partly fused"
# Set by `python -m fastsparse run --report`, to a folder in which each process keeps its counts.
FOLDER_VARIABLE = "FASTSPARSE_REPORT_FOLDER"


class LayerReport(Counter[str]):
    """The number of calls that were "fused" or "partly fused", and of those with each obstacle.

    `seconds` is the time of all the `calls`, without their backward passes. `bytes_avoided` is
    the most that one call did not allocate, and `bytes_stored` the most that each obstacle made it.
    """

    def __init__(self, *counts: Any) -> None:
        super().__init__(*counts)
        self.calls, self.seconds, self.bytes_avoided = 0, 0.0, 0
        self.bytes_stored: dict[str, int] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return LayerReport, (dict(self),), vars(self)

    def add(self, other: LayerReport | LayerCall) -> None:
        for outcome, count in other.items():
            self[outcome] += count
        self.calls += other.calls
        self.seconds += other.seconds
        self.bytes_avoided = max(self.bytes_avoided, other.bytes_avoided)
        for obstacle, size in other.bytes_stored.items():
            self.bytes_stored[obstacle] = max(size, self.bytes_stored.get(obstacle, 0))

    def lines(self) -> list[str]:
        figures = [f"{self.calls:,} calls", f"{self[FUSED]:,} fused"]
        figures += [f"{self[PARTLY_FUSED]:,} partly fused"] * (PARTLY_FUSED in self)
        figures += [f"{self.seconds * 1e3:,.0f} ms forward"]
        figures += [f"{_megabytes(self.bytes_avoided)} avoided"] * (self.bytes_avoided > 0)
        lines = [", ".join(figures)]
        for obstacle, count in self.most_common():
            if obstacle in self.bytes_stored:
                lines += [f"{count:,} stored {_megabytes(self.bytes_stored[obstacle])}: {obstacle}"]
            elif obstacle not in (FUSED, PARTLY_FUSED):
                lines += [f"{count:,} not fused: {obstacle}"]
        return lines


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"


class Report(dict[str, LayerReport]):
    """By the module and name of a layer's class. A name alone finds all classes of that name."""

    def add(self, layer: str, counts: LayerReport | LayerCall) -> None:
        if layer not in self:
            self[layer] = LayerReport()
        self[layer].add(counts)

    def __missing__(self, name: str) -> LayerReport:
        found = LayerReport()
        for layer in filter(lambda layer: layer.endswith("." + name), self):
            found.add(self[layer])
        if found.calls == 0:
            raise KeyError(name)
        return found

    def __str__(self) -> str:
        by_time = sorted(self, key=lambda layer: -self[layer].seconds)
        layers = ["\n    ".join([layer, *self[layer].lines()]) for layer in by_time]
        return "\n".join(layers) or "No layer that passes messages was called, outside TorchScript."


class _Tally:
    """This process's counts."""

    def __init__(self) -> None:
        self.restart()
        os.register_at_fork(after_in_child=self.restart)

    def restart(self) -> None:
        self.lock = threading.Lock()
        self.recent, self._all = Report(), Report()
        self._folder = os.environ.get(FOLDER_VARIABLE)
        self._file: int | None = None
        self._length = 0

    def record(self, layer: str, counts: LayerReport | LayerCall) -> None:
        with self.lock:
            self.recent.add(layer, counts)
            if self._folder is not None:
                self._all.add(layer, counts)
                self._publish(self._folder)

    def record_small(self, layer: str) -> None:
        """`record` in fewer steps, for a call that is not timed."""
        with self.lock:
            for report in (self.recent,) if self._folder is None else (self.recent, self._all):
                if (counts := report.get(layer)) is None:
                    counts = report[layer] = LayerReport()
                counts.calls += 1
                counts[TOO_SMALL] += 1
            if self._folder is not None:
                self._publish(self._folder)

    def _publish(self, folder: str) -> None:
        """At once, since workers are often killed."""
        if self._file is None:
            if not Path(folder).is_dir():  # this process has outlived the script
                return
            self._file, _ = tempfile.mkstemp(dir=folder)
        text = json.dumps({layer: (each, vars(each)) for layer, each in self._all.items()})
        self._length = os.pwrite(self._file, text.ljust(self._length).encode(), 0)


class _Current(threading.local):
    call: LayerCall | None = None


_TALLY, _CURRENT = _Tally(), _Current()


class LayerCall:
    """While it is entered, the notes of this thread are about one call of one layer."""

    calls = 1

    def __init__(self, layer: str) -> None:
        self.layer = layer
        self.has_fused = False
        self.bytes_avoided = 0
        self.bytes_stored: dict[str, int] = {}
        self.bytes_allocated: dict[str, int] = {}  # these count as stored if anything is fused
        self.reason = "no gather was seen"
        self.lasting_obstacle: str | None = None

    def __enter__(self) -> LayerCall:
        self._outer, _CURRENT.call = _CURRENT.call, self
        self._start = time.perf_counter()
        return self

    def __exit__(self, *_: object) -> None:
        _CURRENT.call = self._outer
        self.seconds = time.perf_counter() - self._start
        if self.has_fused:
            self.bytes_stored |= self.bytes_allocated
        if self._outer is not None:
            self._outer.reason = "it leaves its messages to the layers in it"
        _TALLY.record(self.layer, self)

    def items(self) -> list[tuple[str, int]]:
        if self.bytes_stored:
            return [(outcome, 1) for outcome in (PARTLY_FUSED, *self.bytes_stored)]
        return [(FUSED if self.has_fused else self.reason, 1)]


def name_of(layer_type: type) -> str:
    return f"{layer_type.__module__}.{layer_type.__qualname__}"


def note_small_call(layer_type: type) -> None:
    _TALLY.record_small(name_of(layer_type))


def note_fused(bytes_avoided: int = 0) -> None:
    if (call := _CURRENT.call) is not None:
        call.has_fused = True
        call.bytes_avoided += bytes_avoided


def note_stored(obstacle: str, size: int) -> None:
    if (call := _CURRENT.call) is not None:
        call.bytes_stored[obstacle] = call.bytes_stored.get(obstacle, 0) + size
        call.bytes_avoided = max(call.bytes_avoided - size, 0)


def note_allocated(function: str, is_declined: bool, line: str, size: int) -> None:
    if (call := _CURRENT.call) is not None:
        obstacle = f"{function} ({call.reason}){line}" if is_declined else function + line
        call.bytes_allocated[obstacle] = call.bytes_allocated.get(obstacle, 0) + size


def note_declined(reason: str) -> None:
    if (call := _CURRENT.call) is not None:
        call.reason = reason


def note_unfusable(obstacle: str) -> None:
    if (call := _CURRENT.call) is not None:
        call.lasting_obstacle = obstacle


def pyg_report(reset: bool = False) -> Report:
    """What became of the calls of this process's layers while they could be fused.

    `report["GCNConv"]["fused"]` counts the fused calls. Printing the report gives a list, with each
    line of code that stopped a fusion. `reset` starts the counts again.
    """
    report = Report()
    with _TALLY.lock:
        for layer, counts in _TALLY.recent.items():
            report.add(layer, counts)
        if reset:
            _TALLY.recent.clear()
    return report


def merged_report(folder: Path) -> Report:
    report = Report()
    for file in folder.iterdir():
        for layer, (outcomes, figures) in json.loads(file.read_text() or "{}").items():
            counts = LayerReport(outcomes)
            vars(counts).update(figures)
            report.add(layer, counts)
    return report
