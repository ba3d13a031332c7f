"""Runs the packages that we replace in an interpreter of their own, with an older torch."""

import importlib
import io
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import torch

from .timing import time_calls

# Long enough for one process's threads to stop spinning before the other is timed.
_SETTLE_SECONDS = 0.02

_prepared: Callable[[], object] | None = None


class Peer:
    """Calls module-level functions of importable modules in the other interpreter."""

    def __init__(self, python: str) -> None:
        # An in-place build is on our path, and its aliases must not reach another interpreter.
        path = sys.path if python == sys.executable else []
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[1]), *path]),
            "KMP_BLOCKTIME": "10",
            "OMP_NUM_THREADS": str(torch.get_num_threads()),
        }
        command = [python, "-c", f"from {__name__} import serve; serve()"]
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment
        )
        self.versions: dict[str, str] = self.call(_real_versions)

    def call(self, function: Callable[..., Any], *args: object) -> Any:
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        pickle.dump((function, args), self._process.stdin)
        self._process.stdin.flush()
        return pickle.load(self._process.stdout)

    def turn(self, seconds: float) -> list[float]:
        """Times the call that the other interpreter last gave to `hold`."""
        time.sleep(_SETTLE_SECONDS)
        durations = self.call(_time_prepared, seconds)
        time.sleep(_SETTLE_SECONDS)
        return durations

    def close(self) -> None:
        self._process.communicate()


def hold(call: Callable[[], object] | None) -> None:
    global _prepared
    _prepared = call


def _time_prepared(seconds: float) -> list[float]:
    assert _prepared is not None
    return time_calls(_prepared, seconds)


def _real_versions() -> dict[str, str]:
    """Empty if the packages are missing, or are only fastsparse's aliases."""
    try:
        modules = [importlib.import_module(n) for n in ("torch", "torch_sparse", "torch_scatter")]
    except ImportError:
        return {}
    return {} if "fastsparse" in sys.modules else {m.__name__: str(m.__version__) for m in modules}


def serve() -> None:
    replies, sys.stdout = sys.stdout.buffer, sys.stderr
    requests = cast(io.BufferedReader, sys.stdin.buffer)
    while requests.peek(1):
        function, args = pickle.load(requests)
        pickle.dump(function(*args), replies)
        replies.flush()
