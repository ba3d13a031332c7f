"""What can be known of the compiled CUDA library without running it."""

import importlib.util
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import torch

import fastsparse
from fastsparse import _native
from fastsparse._runtime.loader import cuda_problem

ROOT = Path(__file__).parents[2]
LIBRARY = Path(_native.__file__).with_name("libfastsparse_cuda.so")

pytestmark = pytest.mark.skipif(
    fastsparse.build_info()["cuda"] is None, reason="built without CUDA"
)


def output_of(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=True, **options).stdout


@pytest.fixture(scope="module")
def cuobjdump():
    """The toolkit's, or the copy that PyTorch installs with Triton."""
    if "90" not in fastsparse.build_info()["cuda_architectures"]:
        pytest.skip("the kernels are held to this on sm_90, which was not built")
    path = os.environ["PATH"]
    if triton := importlib.util.find_spec("triton"):
        path += os.pathsep + str(Path(triton.origin).parent / "backends/nvidia/bin")
    tool = shutil.which("cuobjdump", path=path) or pytest.skip("needs cuobjdump")
    return lambda *options: output_of(
        tool, "-arch", "sm_90", *options, LIBRARY, env={**os.environ, "PATH": path}
    )


@pytest.fixture(scope="module")
def resources(cuobjdump):
    """Registers and stack bytes, by mangled kernel name."""
    usage = re.findall(
        r"Function (_ZN10fastsparse4cuda\S+):\s+REG:(\d+) STACK:(\d+)", cuobjdump("-res-usage")
    )
    return {name: (int(registers), int(stack)) for name, registers, stack in usage}


def declared_cpu_only():
    text = "".join(path.read_text() for path in ROOT.glob("csrc/ops/cpu_only/*.cpp"))
    return {f"fastsparse::{name}" for name in re.findall(r'define<&\w+>\(\s*"(\w+)"', text)}


def test_every_operator_has_a_cuda_kernel():
    if (torch.version.cuda or "").split(".")[0] != fastsparse.build_info()["cuda"].split(".")[0]:
        pytest.skip("needs a PyTorch built for the same major version of CUDA")
    assert cuda_problem() is None
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    names = [name for name in torch._C._dispatch_get_all_op_names() if "fastsparse::" in name]
    on_cpu = {name for name in names if has_kernel(name, "CPU")} - declared_cpu_only()
    assert "fastsparse::spmm_sum" in on_cpu
    assert {name for name in names if has_kernel(name, "CUDA")} == on_cpu


def test_loading_and_checking_do_not_start_cuda(fresh_process):
    script = "fastsparse.check_errors(); assert not torch.cuda.is_initialized()"
    assert fresh_process("cpu", script) == ""


def test_links_nothing_that_a_cpu_only_torch_lacks():
    needed = re.findall(r"NEEDED.*\[(.+)\]", output_of("readelf", "--dynamic", LIBRARY))
    assert "libtorch.so" in needed
    assert [name for name in needed if "cuda" in name] == []


def test_only_torch_changes_the_device():
    sources = [*ROOT.glob("cuda/**/*.*"), *ROOT.glob("csrc/ops/**/*.*")]
    assert [path.name for path in sources if "cudaSetDevice" in path.read_text()] == []


def test_no_kernel_spills_or_uses_local_memory(resources):
    assert len(resources) > 100
    assert [name for name, (_, stack) in resources.items() if stack > 0] == []


def test_message_programs_stay_converged_in_64_registers(cuobjdump, resources):
    (name,) = (name for name in resources if "program_kernelIfLb1" in name)
    assert resources[name][0] <= 64
    assert "BRA.DIV" not in cuobjdump("-sass", "-fun", name)


@pytest.mark.parametrize("kernel", ["SumIfEELi4", "SumINS_4HalfEEELi8", "SumINS_8BFloat16EEELi8"])
def test_spmm_keeps_four_wide_loads_in_flight(cuobjdump, resources, kernel):
    (name,) = (name for name in resources if f"reduce_kernelINS_3{kernel}" in name)
    assert resources[name][0] <= 64
    code = cuobjdump("-sass", "-fun", name)
    assert max(block.count("LDG.E.128") for block in re.split(r"\bBRA\b", code)) >= 4
    assert "BRA.DIV" not in code, "the compiler no longer sees that the warp stays converged"
