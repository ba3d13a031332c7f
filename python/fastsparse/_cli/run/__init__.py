"""`python -m fastsparse run`: starts an unedited program with `accelerate_pyg` switched on.

The program gets an interpreter of its own, which finds our `sitecustomize` through PYTHONPATH. So
it sees nothing of this one, and every Python process that it starts is accelerated too.
"""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NoReturn

from ..._fuse.report import FOLDER_VARIABLE, merged_report


def run(python_arguments: list[str], with_report: bool) -> NoReturn:
    command = [sys.executable, *python_arguments]
    folders = str(Path(__file__).with_name("startup")), os.environ.get("PYTHONPATH")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, folders))}
    if not with_report:
        os.execve(sys.executable, command, environment)
    with tempfile.TemporaryDirectory(prefix="fastsparse-") as folder:
        child = subprocess.Popen(
            command, env=environment | {FOLDER_VARIABLE: folder}, close_fds=False
        )
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the terminal sends it to the child as well
        signal.signal(signal.SIGTERM, lambda *_: child.terminate())
        status = child.wait()
        print(f"\nfastsparse report\n{merged_report(Path(folder))}", file=sys.stderr)
    sys.exit(status if status >= 0 else 128 - status)
