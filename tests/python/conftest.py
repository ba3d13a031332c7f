import pytest
import torch
from pretend_gpu import pretend  # noqa: F401 - a fixture

import fastsparse

DEVICES = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]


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
