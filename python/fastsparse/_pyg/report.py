"""Counts the calls of PyG's layers, by what became of them."""

import json
import os
import tempfile
import threading
from collections import Counter
from pathlib import Path

FUSED = "fused"
# Set by `python -m fastsparse run --report`, to a folder in which each process keeps its counts.
FOLDER_VARIABLE = "FASTSPARSE_REPORT_FOLDER"


class PygReport(dict[str, Counter[str]]):
    """For each layer type, the number of calls under "fused" and under each reason for the rest."""

    def add(self, layer: str, outcome: str, count: int) -> None:
        self.setdefault(layer, Counter())[outcome] += count

    def __str__(self) -> str:
        lines = []
        for layer, counts in sorted(self.items()):
            lines.append(f"{layer}: {counts[FUSED]:,} fused")
            others = [(reason, n) for reason, n in counts.most_common() if reason != FUSED]
            lines += [f"    {n:,} not fused: {reason}" for reason, n in others]
        return "\n".join(lines) or "No PyG layer was called, outside TorchScript."


class _Tally:
    """This process's counts."""

    def __init__(self) -> None:
        self.restart()
        os.register_at_fork(after_in_child=self.restart)

    def restart(self) -> None:
        self.lock = threading.Lock()
        self.recent, self._all = PygReport(), PygReport()
        self._folder = os.environ.get(FOLDER_VARIABLE)
        self._file: int | None = None

    def record(self, layer: str, outcome: str) -> None:
        with self.lock:
            self.recent.add(layer, outcome, 1)
            if self._folder is not None:
                self._publish(self._folder, layer, outcome)

    def _publish(self, folder: str, layer: str, outcome: str) -> None:
        """At once, since workers are often killed. The text only ever grows."""
        if self._file is None:
            if not Path(folder).is_dir():  # this process has outlived the script
                return
            self._file, _ = tempfile.mkstemp(dir=folder)
        self._all.add(layer, outcome, 1)
        os.pwrite(self._file, json.dumps(self._all).encode(), 0)


_TALLY = _Tally()
record = _TALLY.record


def pyg_report(reset: bool = False) -> PygReport:
    """What became of the calls of PyG's layers in this process while `accelerate_pyg` was on.

    `report["GCNConv"]["fused"]` counts the fused calls, and every other key is a reason for PyG's
    own path. Printing it gives a list. `reset` starts the counts again.
    """
    with _TALLY.lock:
        report = PygReport({layer: counts.copy() for layer, counts in _TALLY.recent.items()})
        if reset:
            _TALLY.recent.clear()
    return report


def merged_report(folder: Path) -> PygReport:
    report = PygReport()
    for file in folder.iterdir():
        for layer, counts in json.loads(file.read_text() or "{}").items():
            for outcome, count in counts.items():
                report.add(layer, outcome, count)
    return report
