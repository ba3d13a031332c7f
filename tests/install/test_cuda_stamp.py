"""Builds that cannot use the GPU: CPU operators work, and a CUDA tensor gets the reason."""

import json
import warnings
from pathlib import Path

import pytest
import torch
from broken import (
    CPU_LIBRARY,
    CUDA_LIBRARY,
    copy_package,
    fake_driver,
    restamp,
    run_python,
    truncate,
)

import fastsparse
from fastsparse._runtime.compatibility import check_gpu, check_torch_cuda

needs_cuda_torch = pytest.mark.skipif(not torch.version.cuda, reason="PyTorch has no CUDA")
needs_cuda_library = pytest.mark.skipif(
    not (torch.version.cuda and fastsparse.build_info()["cuda"]),
    reason="PyTorch or fastsparse has no CUDA",
)
MAJOR = int((torch.version.cuda or "0").split(".")[0])


def call_on_cuda(site, capability=("8", "6"), **environment):
    script = Path(__file__).with_name("cuda_call.py")
    result = run_python(site, script, *capability, CUDA_VISIBLE_DEVICES="", **environment)
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    assert report["cpu"] == [0, 2, 2, 3]
    return report


def refusal(site, **environment):
    first, second = call_on_cuda(site, **environment)["errors"]
    assert first == second
    assert "\nFix: " in first
    return first


def build_for(site, cuda=f"{MAJOR}.0", architectures=("86",)):
    native = copy_package(site)
    restamp(*native.glob("lib*.so"), cuda=cuda, cuda_architectures=architectures)
    return native


@needs_cuda_torch
def test_cpu_only_build(tmp_path):
    (build_for(tmp_path, None, ()) / CUDA_LIBRARY).unlink(missing_ok=True)
    message = refusal(tmp_path)
    assert f"built without CUDA, and PyTorch {torch.__version__} uses CUDA {MAJOR}." in message
    assert "FASTSPARSE_CUDA=ON pip install" in message


def test_cpu_only_torch():
    with pytest.raises(ImportError, match=r"PyTorch 2\.10\.0\+cpu is not one"):
        check_torch_cuda(fastsparse.build_info(), "2.10.0+cpu", None)


@needs_cuda_torch
@pytest.mark.slow
def test_other_cuda_major(tmp_path):
    build_for(tmp_path, "11.8")
    message = refusal(tmp_path)
    assert f"CUDA 11.8, and PyTorch {torch.__version__} with CUDA {torch.version.cuda}" in message
    assert "FASTSPARSE_ALLOW_CUDA_MISMATCH=1" in message


@needs_cuda_library
@pytest.mark.parametrize(("cuda", "override"), [(f"{MAJOR}.9", ""), ("11.8", "1")])
@pytest.mark.slow
def test_library_loads_with_another_minor_or_the_override(tmp_path, cuda, override):
    build_for(tmp_path, cuda)
    code = "from fastsparse._runtime.loader import cuda_problem; print(cuda_problem())"
    result = run_python(tmp_path, "-c", code, FASTSPARSE_ALLOW_CUDA_MISMATCH=override)
    assert result.stdout == "None\n", result.stderr


@needs_cuda_library
@pytest.mark.slow
def test_cuda_library_of_another_build(tmp_path):
    restamp(build_for(tmp_path) / CPU_LIBRARY, sources="new")
    assert f"{CUDA_LIBRARY} is left from another build: sources is" in refusal(tmp_path)


@needs_cuda_library
@pytest.mark.slow
def test_truncated_cuda_library(tmp_path):
    truncate(build_for(tmp_path) / CUDA_LIBRARY, 0.9)
    assert "is truncated" in refusal(tmp_path)


@needs_cuda_library
@pytest.mark.slow
def test_driver_too_old(tmp_path):
    build_for(tmp_path)
    message = refusal(tmp_path, **fake_driver(tmp_path, 11080))
    assert f"supports up to CUDA 11.8, and fastsparse was built with CUDA {MAJOR}.0" in message


@needs_cuda_library
@pytest.mark.slow
def test_gpu_without_code(tmp_path):
    build_for(tmp_path, architectures=["90", "90+PTX"])
    message = refusal(tmp_path, **fake_driver(tmp_path, MAJOR * 1000))
    assert "cuda:2 (Test GPU) is sm_86, and the build covers sm_90, sm_90+PTX" in message
    assert "TORCH_CUDA_ARCH_LIST=8.6 pip install" in message


@needs_cuda_library
@pytest.mark.slow
def test_ptx_warning_comes_once_and_before_any_cuda_call(tmp_path):
    build_for(tmp_path, architectures=["75", "75+PTX"])
    report = call_on_cuda(tmp_path, **fake_driver(tmp_path, MAJOR * 1000))
    assert sum("look like a hang" in warning for warning in report["warnings"]) == 1
    # The calls go on, as far as the fake driver lets them.
    assert not any("Fix: " in error for error in report["errors"])


@pytest.mark.parametrize(
    ("architectures", "capability", "driver", "expected"),
    [
        (["80"], (8, 0), (13, 2), "runs"),
        (["80"], (8, 9), (13, 0), "runs"),
        (["80", "80+PTX"], (8, 6), (14, 0), "runs"),
        (["100", "120"], (12, 1), (13, 2), "runs"),
        (["90a"], (9, 0), (13, 2), "runs"),
        (["100f"], (10, 3), (13, 2), "runs"),
        (["86"], (8, 0), (13, 2), "no code"),
        (["80"], (9, 0), (13, 2), "no code"),
        (["100a"], (10, 3), (13, 2), "no code"),
        (["90a+PTX"], (10, 0), (13, 2), "no code"),
        (["90+PTX"], (8, 9), (13, 2), "no code"),
        (["90", "90+PTX"], (12, 0), (13, 2), "must compile"),
        (["90+PTX"], (9, 0), (13, 2), "must compile"),
        (["90", "90+PTX"], (12, 0), (13, 0), "too old"),
        (["90"], (9, 0), (12, 9), "too old"),
    ],
)
def test_which_gpus_a_cuda_13_2_build_runs_on(architectures, capability, driver, expected):
    stamp = fastsparse.build_info() | {"cuda": "13.2", "cuda_architectures": architectures}
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        try:
            check_gpu(stamp, "cuda:0", capability, driver)
            verdict = "runs"
        except (ImportError, RuntimeWarning) as problem:
            verdict = str(problem)
    assert expected in verdict
