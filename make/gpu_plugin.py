"""The pytest plugin of gpu_targets.py. It orders the tests, and keeps a journal of their states.

An error such as an illegal address is sticky: every later CUDA call of the process fails too. So
the process ends after the test that caused one. pytest-xdist then starts another, or else
gpu_targets.py does.
"""

import os
from collections.abc import Generator, Sequence
from pathlib import Path

import pytest
import torch
from gpu_targets import FINISHED, Journal

_BYTES_PER_WORKER = 2 << 30  # for its CUDA context and its tensors
_STICKY_ERROR = pytest.StashKey[bool]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--journal", type=Path, help="records each test, and names those to leave out")


def pytest_configure(config: pytest.Config) -> None:
    if not _is_worker(config):
        config.pluginmanager.register(_Recorder(Journal(config.option.journal)))


def _is_worker(config: pytest.Config) -> bool:
    return hasattr(config, "workerinput")


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_xdist_auto_num_workers() -> int:
    gpus = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
    rooms = (max(1, gpu.total_memory // _BYTES_PER_WORKER) for gpu in gpus)
    return min([len(os.sched_getaffinity(0)), *rooms])


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """The kernels first. Slow tests start early, so that the workers end together."""
    items.sort(
        key=lambda item: (
            item.path.name != "test_gpu_kernels.py",
            item.path.parent.name != "gpu",
            item.get_closest_marker("slow") is None,
        )
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item: pytest.Item) -> Generator[None, None, None]:
    """Kernels are asynchronous, so even a test that has passed may have caused an error."""
    try:
        return (yield)
    finally:
        try:
            for index in range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0):
                torch.cuda.synchronize(index)
        except RuntimeError:
            item.stash[_STICKY_ERROR] = True
            raise


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    result = yield
    if _STICKY_ERROR in item.stash:
        if _is_worker(item.config):
            os._exit(1)  # the test's reports have been sent
        Journal(item.config.option.journal).record(item.nodeid, "sticky")
        item.session.shouldstop = "a sticky CUDA error: the other tests need a new process"
    return result


class _Recorder:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items[:] = [item for item in items if self.journal.states.get(item.nodeid) not in FINISHED]

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.pytest_xdist_node_collection_finished([item.nodeid for item in session.items])

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        for test in ids:
            if test not in self.journal.states:
                self.journal.record(test, "not run")

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self.journal.record(nodeid, "interrupted")  # until a report says otherwise

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" or not report.passed:
            self._record(report)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self._record(report)

    def _record(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        crash = getattr(report.longrepr, "reprcrash", None)
        lines = crash.message.splitlines() if crash else report.longreprtext.splitlines()[-1:]
        self.journal.record(report.nodeid, report.outcome, lines[0] if lines else "")
