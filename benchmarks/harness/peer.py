"""Runs the packages that we replace in an interpreter of their own, with an older torch."""

import importlib
import importlib.util
import io
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import torch

from .operation import REMOTE, NotApplicableError, reason_of
from .timing import CPU, Turn, turn_of, with_own_threads

_prepared: Turn | None = None


class Peer:
    """Calls module-level functions of importable modules in the other interpreter."""

    def __init__(self, python: str) -> None:
        # An in-place build is on our path, and its aliases must not reach another interpreter.
        path = sys.path if python == sys.executable else []
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[2]), *path]),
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
        reply = pickle.load(self._process.stdout)
        if isinstance(reply, Exception):
            raise reply
        return reply

    def turn(self, seconds: float) -> list[float]:
        """Times the call that the other interpreter last gave to `hold`."""
        return with_own_threads(lambda seconds: self.call(_time_prepared, seconds))(seconds)

    def __enter__(self) -> "Peer":
        return self

    def __exit__(self, *_: object) -> None:
        self._process.communicate()


def hold(call: Callable[[], object] | None, device: torch.device = CPU) -> None:
    """It is timed as our calls are: on a GPU, until the device has finished."""
    global _prepared
    _prepared = None if call is None else turn_of(call, device)


def _time_prepared(seconds: float) -> list[float]:
    assert _prepared is not None
    return _prepared(seconds)


def _real_versions() -> dict[str, str]:
    """Of the packages that are installed. Empty if any is only fastsparse's alias."""
    names = [name for name in ("torch", *REMOTE) if importlib.util.find_spec(name) is not None]
    versions = {name: str(importlib.import_module(name).__version__) for name in names}
    return {} if "fastsparse" in sys.modules else versions


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # it ends when the caller does
    replies, sys.stdout = sys.stdout.buffer, sys.stderr
    requests = cast(io.BufferedReader, sys.stdin.buffer)
    while requests.peek(1):
        function, args = pickle.load(requests)
        try:
            reply = function(*args)
        except NotApplicableError as error:
            reply = error
        except Exception as error:  # whose type the caller may lack
            reply = RuntimeError(reason_of(error))
        pickle.dump(reply, replies)
        replies.flush()
