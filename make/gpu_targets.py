"""Builds for the local GPUs, and tests, sanitizes or benchmarks until the time is up.

Each step goes on past a failure, and writes its log as it runs. A summary comes last.
"""

import argparse
import collections
import contextlib
import importlib.util
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

# For an interrupted step to print its tracebacks.
GRACE_SECONDS = 20
LISTED_TESTS, SUMMARY_LINES = 15, 70
FINISHED = "passed", "skipped", "failed"

# Each tool's tests, and its share of the time that is left. racecheck sees only shared memory.
SANITIZERS = {
    "memcheck": ("not float64", 5 / 8),
    "synccheck": ("not float64", 2 / 3),
    "racecheck": ("(repeats or searches)", 1),
}


class Journal:
    """The state of each test, in a file, so that it outlasts a process that crashes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.states: dict[str, str] = {}
        self.errors: dict[str, str] = {}
        self.ends_in_a_sticky_error = False
        for line in path.read_text().splitlines():
            self._take(*json.loads(line))

    def record(self, test: str, state: str, error: str = "") -> None:
        self._take(test, state, error)
        with self.path.open("a") as file:
            print(json.dumps([test, state, error]), file=file)

    def _take(self, test: str, state: str, error: str) -> None:
        self.ends_in_a_sticky_error = state == "sticky"
        if self.states.get(test) != "failed":  # the first error is the cause of the others
            self.states[test], self.errors[test] = state, error

    def tests(self, state: str) -> list[str]:
        return [test for test in self.states if self.states[test] == state]

    def summary(self) -> list[str]:
        counts = collections.Counter(self.states.values())
        lines = [f"failed {test}: {self.errors[test][:120]}" for test in self.tests("failed")]
        lines += [f"interrupted {test}" for test in self.tests("interrupted")]
        if len(lines) > LISTED_TESTS:
            lines[LISTED_TESTS:] = [f"and {len(lines) - LISTED_TESTS} more"]
        return [
            ", ".join(f"{counts[each]} {each}" for each in sorted(counts)) or "no tests",
            *lines,
        ]


class Step:
    """The commands that share a log and a deadline."""

    def __init__(self, name: str, results: Path, seconds: float) -> None:
        self.name, self.log = name, results / f"{name}.log"
        self.log.write_text("")
        self.start = time.monotonic()
        self.deadline = self.start + seconds
        self.seconds = 0.0
        self.has_failed = self.is_out_of_time = False
        self.details: list[str] = []

    def run(self, *command: object, **environment: str) -> None:
        if time.monotonic() >= self.deadline:
            self.is_out_of_time = True
            return
        process = subprocess.Popen(
            [str(word) for word in command],
            env=os.environ | {"PYTHONUNBUFFERED": "1"} | environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            start_new_session=True,
        )
        copier = threading.Thread(target=self._copy, args=[process.stdout], daemon=True)
        copier.start()
        try:
            process.wait(self.deadline - time.monotonic())
        except subprocess.TimeoutExpired:
            self.is_out_of_time = True
        finally:
            _stop(process)
            copier.join(timeout=2)  # a daemon that the command started may hold the pipe
            self.seconds = time.monotonic() - self.start
            self.has_failed |= process.returncode != 0

    def _copy(self, lines: Iterable[str]) -> None:
        with self.log.open("a", buffering=1) as log:
            for line in lines:
                log.write(line)
                print(line, end="", flush=True)

    def lines(self) -> list[str]:
        return self.log.read_text().splitlines()

    @property
    def verdict(self) -> str:
        return "OUT OF TIME" if self.is_out_of_time else "FAILED" if self.has_failed else "ok"


def _stop(process: subprocess.Popen[str]) -> None:
    """SIGINT lets pytest print its tracebacks. A process that waits for a kernel ignores it."""
    with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
        os.killpg(process.pid, signal.SIGINT)
        process.wait(GRACE_SECONDS)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


class Target:
    def __init__(self, results: Path, minutes: float) -> None:
        self.results, self.deadline = results, time.monotonic() + 60 * minutes
        self.steps: list[Step] = []

    def step(self, name: str, share: float = 1) -> Step:
        self.steps.append(Step(name, self.results, share * (self.deadline - time.monotonic())))
        return self.steps[-1]

    def summary(self) -> str:
        lines = [f"== Summary, with the logs in {self.results}"]
        for step in self.steps:
            lines += [f"{step.name}: {step.verdict}, {step.seconds:.0f} s"]
            details = step.details or (step.lines()[-5:] if step.verdict != "ok" else [])
            lines += [f"  {line}" for line in details]
        return "\n".join(lines)


def run_pytest(step: Step, python: Sequence[str], options: Sequence[str], **settings: str) -> None:
    """Starts it again for the other tests, if one has ended its process."""
    path = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.getenv("PYTHONPATH")]))
    with tempfile.NamedTemporaryFile() as file:
        command = [*python, "-m", "pytest", "-p", "gpu_plugin", f"--journal={file.name}"]
        command += ["--verbose", "--tb=short", "--continue-on-collection-errors", *options]
        try:
            while True:
                before = Journal(Path(file.name)).states
                step.run(*command, PYTHONPATH=path, **settings)
                journal = Journal(Path(file.name))
                if step.is_out_of_time or journal.states == before:
                    break
                crashed = journal.tests("interrupted")
                for test in crashed:
                    journal.record(test, "failed", "the process died")
                if not ((crashed or journal.ends_in_a_sticky_error) and journal.tests("not run")):
                    break
        finally:
            journal = Journal(Path(file.name))
            step.details = journal.summary() if journal.states else []
            step.has_failed |= bool(journal.tests("failed") or journal.tests("not run"))


def test(target: Target, arguments: Sequence[str]) -> None:
    options = ["tests/gpu", "tests/python", "-k", "cuda or gpu"]
    settings = {}
    if importlib.util.find_spec("xdist"):
        # Test by test, so that they start in order and a replaced worker repeats none.
        options += ["-n", "auto", "--dist=load", "--maxschedchunk=1", "--max-worker-restart=1000"]
        settings = {"OMP_NUM_THREADS": "1", "TORCHINDUCTOR_COMPILE_THREADS": "1"}
    run_pytest(target.step("tests"), [sys.executable], [*options, *arguments], **settings)


def sanitize(target: Target, arguments: Sequence[str]) -> None:
    # Without torch's cache every tensor is an allocation of its own, whose ends the tool knows.
    sanitizer = ["env", "PYTORCH_NO_CUDA_MEMORY_CACHING=1", "compute-sanitizer"]
    sanitizer += ["--error-exitcode=1", "--report-api-errors=no", "--kernel-name", "kns=fastsparse"]
    for tool, (selection, share) in SANITIZERS.items():
        step = target.step(tool, share)
        options = ["tests/gpu/test_gpu_kernels.py", "-k", f"cuda:0 and {selection}", *arguments]
        run_pytest(step, [*sanitizer, "--tool", tool, sys.executable], options)
        totals = [line.strip("= ") for line in step.lines() if " SUMMARY: " in line]
        step.details += dict.fromkeys(totals)


def bench(target: Target, arguments: Sequence[str]) -> None:
    def study(name: str, share: float, summary: str, *options: str) -> None:
        """`summary` matches the start of the first line that is worth repeating."""
        step = target.step(name, share)
        # No case starts after these minutes, and the last one needs the rest.
        minutes = f"{0.85 * (step.deadline - step.start) / 60:.2f}"
        command = [sys.executable, "-m", "benchmarks", name, *options, "--device", "cuda"]
        step.run(*command, "--minutes", minutes, "--output", target.results)
        if found := re.search(f"^(no )?{summary}.*", step.log.read_text(), re.M | re.S):
            step.details = [line for line in step.lines() if line.startswith("left out for")]
            step.details += found[0].splitlines()[:SUMMARY_LINES]
            step.is_out_of_time = False  # it has reported all that it had time for

    study("headline", 0.85, "losses")
    study("operators", 1, "wrong results", *arguments)


def main() -> int:
    targets = {"test": test, "sanitize": sanitize, "bench": bench}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, required=True, help="for logs and figures")
    parser.add_argument("--minutes", type=float, required=True, help="in all, with the build")
    parser.add_argument("target", choices=targets)
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="for pytest or the benchmark")
    options = parser.parse_args()

    # A shell's background job inherits an ignored SIGINT, and would pass that on to the steps.
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, signal.default_int_handler)
    options.results.mkdir(parents=True, exist_ok=True)
    target = Target(options.results, options.minutes)
    try:
        build = target.step("build")
        build.run("make", "gpu-build")
        if build.verdict == "ok":
            targets[options.target](target, options.arguments)
    except KeyboardInterrupt:
        target.steps[-1].has_failed = True
    print(target.summary())
    return 0 if all(step.verdict == "ok" for step in target.steps) else 1


if __name__ == "__main__":
    sys.exit(main())
