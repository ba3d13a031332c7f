import json

import pytest
import torch
from broken import PACKAGE, compile_library, linux_only, run_python

from fastsparse._runtime.loader import cuda_problem

# cuInit comes before any context, and cudart looks it up as it starts.
ANNOUNCING_DRIVER = """
#include <cstdio>
extern "C" int cuInit(unsigned) { std::puts("cuInit"); return 100; }
extern "C" int cuDriverGetVersion(int* version) { std::puts("cuDriverGetVersion"); return 100; }
"""


@linux_only
@pytest.mark.slow
def test_import_is_silent_and_leaves_cuda_alone(tmp_path):
    compile_library(tmp_path / "libcuda.so.1", ANNOUNCING_DRIVER)
    environment = {"LD_LIBRARY_PATH": str(tmp_path)}
    result = run_python(tmp_path, "-c", "import fastsparse", **environment)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    if torch.version.cuda:
        control = run_python(
            tmp_path, "-c", "import torch; torch.cuda.is_available()", **environment
        )
        assert "cu" in control.stdout


def test_import_pulls_in_nothing_slow(tmp_path):
    code = (
        "import json, sys, torch; before = set(sys.modules); import fastsparse; "
        "print(json.dumps(list(set(sys.modules) - before)))"
    )
    added = json.loads(run_python(tmp_path, "-c", code).stdout)
    slow = {"matplotlib", "scipy", "sympy", "torch._dynamo", "torch._inductor", "torch_geometric"}
    assert slow.isdisjoint(added)


@pytest.mark.skipif(not cuda_problem(), reason="the CUDA library is loaded; tests/gpu checks it")
def test_without_the_cuda_library_every_operator_answers_cuda_tensors():
    names = [n for n in torch._C._dispatch_get_all_op_names() if n.startswith("fastsparse::")]
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    on_cpu = [name for name in names if has_kernel(name, "CPU")]
    assert "fastsparse::spmm_sum" in on_cpu
    assert [name for name in on_cpu if not has_kernel(name, "CUDA")] == []


def test_package_is_typed():
    assert (PACKAGE / "py.typed").is_file()
