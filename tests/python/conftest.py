import atexit
import gc

import pytest
import torch
from pretend_gpu import pretend  # noqa: F401 - a fixture

import fastsparse

DEVICES = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="one case of each test that is not slow")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The imports leave a million lasting objects, which each full collection would walk again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()
        atexit.register(gc.unfreeze)  # or extensions report leaks


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if config.option.quick:
        first = {}
        for item in items:
            if not item.get_closest_marker("slow"):
                first.setdefault(item.nodeid.partition("[")[0], item)
        kept = set(first.values())
        config.hook.pytest_deselected(items=[item for item in items if item not in kept])
        items[:] = first.values()


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture(params=DEVICES)
def device(request):
    """Each visible device. cuda:0 stays current, so the others are reached only through guards."""
    yield torch.device(request.param)
    fastsparse.check_errors()


@pytest.fixture
def restore_threads():
    count = torch.get_num_threads()
    yield
    torch.set_num_threads(count)
