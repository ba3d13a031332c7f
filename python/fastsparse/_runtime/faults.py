"""Bad indices that a GPU kernel has met, but that no call has raised yet."""

import atexit
import os
import sys
import time

import torch

from .errors import with_typed_errors

# A kernel may never end: a collective waits for ever for a rank that has died.
_SECONDS_AT_EXIT = 2


@with_typed_errors
def check_errors() -> None:
    """Waits for every GPU that fastsparse has used, and raises the first bad index met on one.

    A kernel skips a bad index and records it, and the next fastsparse call on that device raises
    the error. Call this where no such call follows. On the CPU there is never anything to report.
    """
    if hasattr(torch.ops.fastsparse, "_check_errors"):  # only the CUDA library has it
        torch.ops.fastsparse._check_errors()


def _report_at_exit(owner: int) -> None:
    if os.getpid() != owner:  # CUDA does not survive a fork
        return
    if not hasattr(torch.ops.fastsparse, "_check_errors_within"):
        return
    deadline = time.monotonic() + _SECONDS_AT_EXIT
    while True:
        try:
            with_typed_errors(torch.ops.fastsparse._check_errors_within)(
                deadline - time.monotonic()
            )
            return
        except (IndexError, ValueError) as error:
            print(f"Unreported error on a GPU: {error}", file=sys.stderr)
        except RuntimeError:  # CUDA itself has failed, which torch reports
            return


atexit.register(_report_at_exit, os.getpid())
