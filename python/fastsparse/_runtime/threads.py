"""Locks in a process that forks, as a DataLoader's does."""

from __future__ import annotations

import os
import threading


def fork_safe_lock() -> threading.RLock:
    """A fork waits for it, so that no child finds it held."""
    lock = threading.RLock()
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )
    return lock
