"""Runs one function of probes.py in a child process that may hang or die."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

_GRACE_SECONDS = 2


@dataclass
class Outcome:
    value: Any = None
    # An exception and its causes, the innermost first.
    errors: list[str] = field(default_factory=list)
    # The path and the error of each library that failed to load, also where that was hidden.
    load_errors: list[list[str]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    hung_after: float | None = None
    death: str | None = None
    output: str = ""

    @property
    def ok(self) -> bool:
        return not (self.errors or self.hung_after or self.death)


def run_probe(probe: str, *arguments: str, timeout: float) -> Outcome:
    # Files, not pipes: a process that the import started could hold a pipe open for ever.
    with tempfile.TemporaryFile() as answer, tempfile.TemporaryFile() as output:
        request = json.dumps([answer.fileno(), sys.path, probe, arguments])
        child = subprocess.Popen(
            [sys.executable, "-B", Path(__file__).with_name("probes.py"), request],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=[answer.fileno()],
            start_new_session=True,
        )
        in_time = _wait(child, timeout)
        answer.seek(0)
        output.seek(0)
        reply = answer.read()
        outcome = Outcome(
            **json.loads(reply or "{}"), output=output.read().decode(errors="replace")
        )

    if not in_time:
        outcome.hung_after = timeout
    elif child.returncode < 0:
        outcome.death = f"signal {-child.returncode} ({signal.strsignal(-child.returncode)})"
    elif child.returncode or not reply:
        outcome.death = f"exit status {child.returncode}"
    return outcome


def _wait(child: subprocess.Popen[bytes], timeout: float) -> bool:
    try:
        child.wait(timeout)
        return True
    except subprocess.TimeoutExpired:
        child.terminate()  # The child answers with its stack.
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(_GRACE_SECONDS)
        return False
    finally:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)
