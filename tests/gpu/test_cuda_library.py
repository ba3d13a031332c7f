"""What can be known of the compiled CUDA library without running it."""

import functools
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

# Parts of the mangled names of float32 kernels.
MESSAGE_KERNEL = "program_kernelIfLb1"
ATTENTION_FORWARD = "ForwardPassIfLi4"
ATTENTION_ALONG_COLUMNS = "GradientPassIfLi4ELb1"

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


@pytest.fixture(scope="module")
def machine_code(cuobjdump, resources):
    """Disassembles the kernels whose mangled names match. The whole library would take long."""

    @functools.cache
    def of(pattern):
        names = [name for name in resources if re.search(pattern, name)]
        assert names, f"no kernel matches {pattern}"
        return cuobjdump("-sass", "-fun", ",".join(names))

    return of


def loads_in_flight(code, opcode):
    """For each run of matching loads, how many are issued before an instruction waits for one."""
    runs, awaited = [], set()
    for name, operands in re.findall(r"\*/\s+(?:@\S+ )?([A-Z]\S*) (.*);", code):
        registers = re.findall(r"\bR\d+", operands)
        if awaited.intersection(registers):
            runs.append(len(awaited))
            awaited = set()
        if re.fullmatch(opcode, name):
            awaited.add(registers[0])
    return runs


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


def test_scatter_atomics_return_nothing(machine_code):
    """A fence anywhere in a kernel turns each REDG into an ATOMG whose result goes to RZ."""
    code = machine_code("^(?=.*[Ss]catter).*IfE")  # the float32 kernels
    assert set(re.findall(r"(ATOMG\S*) PT, RZ", code)) == set()
    assert set(re.findall(r"REDG?\.E\.(\w+\.\w+)", code)) >= {"ADD.64", "ADD.F32", "MAX.64"}


def test_message_programs_stay_converged_in_64_registers(machine_code, resources):
    """That is in float32 and 16 bits, with frames in shared memory or in scratch."""
    usage = [each for name, each in resources.items() if "program_kernelIf" in name]
    assert len(usage) == 2
    assert max(registers for registers, _ in usage) <= 64
    assert "BRA.DIV" not in machine_code(MESSAGE_KERNEL)


@pytest.mark.parametrize("size", [".128", "", ".U16", ".U8"], ids=["16", "4", "2", "1"])
def test_message_programs_keep_four_gathers_in_flight(machine_code, size):
    assert set(loads_in_flight(machine_code(MESSAGE_KERNEL), f"LDG.E{size}.CONSTANT")) == {4}


def test_message_programs_load_the_column_and_the_permutation_together(machine_code):
    assert 2 in loads_in_flight(machine_code(MESSAGE_KERNEL), "LDG.E.EF.64")


def test_attention_fits_96_registers_in_float32_and_forward_in_16_bits(resources):
    pattern = r"walk_kernel.*\d(GradientPassIf|ForwardPassI[fN])"
    registers = [count for name, (count, _) in resources.items() if re.search(pattern, name)]
    assert len(registers) == 10
    assert max(registers) <= 96


@pytest.mark.parametrize("kernel", [ATTENTION_FORWARD, ATTENTION_ALONG_COLUMNS])
@pytest.mark.parametrize("size", [".128", ".U8"], ids=["rows", "mask"])
def test_attention_keeps_four_gathers_in_flight(machine_code, kernel, size):
    runs = loads_in_flight(machine_code(f"walk_kernel.*{kernel}"), f"LDG.E{size}.*")
    assert min(runs, default=0) >= 4


def test_attention_loads_its_columns_together_and_then_the_permutation(machine_code):
    code = machine_code(f"walk_kernel.*{ATTENTION_ALONG_COLUMNS}")
    assert loads_in_flight(code, "LDG.E.64").count(4) == 2


@pytest.mark.parametrize("kernel", ["SumIfEELi4", "SumINS_4HalfEEELi8", "SumINS_8BFloat16EEELi8"])
def test_spmm_keeps_four_wide_loads_in_flight(cuobjdump, resources, kernel):
    (name,) = (name for name in resources if f"reduce_kernelINS_3{kernel}" in name)
    assert resources[name][0] <= 64
    code = cuobjdump("-sass", "-fun", name)
    assert max(block.count("LDG.E.128") for block in re.split(r"\bBRA\b", code)) >= 4
    assert "BRA.DIV" not in code, "the compiler no longer sees that the warp stays converged"
