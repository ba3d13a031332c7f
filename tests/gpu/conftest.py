import os
import subprocess
import sys
import textwrap

import pytest
import torch
from pretend_gpu import pretend  # noqa: F401 - a fixture

import fastsparse

GPUS = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
NO_GPU = [pytest.param("no GPU", marks=pytest.mark.skip(reason="needs a GPU"))]
SIMULATED = [pytest.param("cpu", id="simulated")]
NO_SIMULATION = [pytest.param(None, marks=pytest.mark.skip(reason="needs the simulation"))]


@pytest.fixture(params=SIMULATED if "FASTSPARSE_OPERATOR_LIBRARY" in os.environ else GPUS or NO_GPU)
def gpu(request):
    """Each visible GPU, or the CPU when its tensors go to the simulated one."""
    torch.manual_seed(0)
    yield torch.device(request.param)
    fastsparse.check_errors()


@pytest.fixture(params=GPUS or NO_GPU)
def hardware(request):
    """Each visible GPU, for what the simulation cannot show."""
    torch.manual_seed(0)
    yield torch.device(request.param)
    fastsparse.check_errors()


@pytest.fixture(params=SIMULATED if "FASTSPARSE_OPERATOR_LIBRARY" in os.environ else NO_SIMULATION)
def simulator():
    """The operators that look into the simulated GPU."""
    torch.manual_seed(0)
    yield torch.ops.simulator
    torch.ops.simulator.set_trouble(0)


@pytest.fixture(params=["atomics", "sort"])
def either_scatter(request, gpu):
    """Scatters as small as a test's would never sort, once they have two features."""
    limits = ["narrow_scatter", "small_scatter"] if request.param == "sort" else []
    defaults = {name: torch.ops.fastsparse._tune(name, 1) for name in limits}
    yield
    for name, value in defaults.items():
        torch.ops.fastsparse._tune(name, value)


@pytest.fixture
def fresh_process():
    """Runs a script in a new interpreter, with `device` defined, and returns its stderr."""

    def run(device, script):
        prelude = f"import torch, fastsparse\ndevice = torch.device('{device}')\n"
        command = [sys.executable, "-c", prelude + textwrap.dedent(script)]
        result = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert result.returncode == 0, result.stderr
        return result.stderr

    return run
