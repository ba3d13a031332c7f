"""The doctor, in environments that are really broken."""

import json

import pytest
import torch
from broken import (
    CPU_LIBRARY,
    TORCH,
    compile_library,
    copy_package,
    fake_driver,
    linux_only,
    restamp,
    run_python,
)

pytestmark = linux_only

LOAD_LIBRARY = "import torch\ntorch.ops.load_library(__path__[0] + '/_C.so')\n"

# Stands in for torch where a test needs only its version, and imports in no time.
LIGHT_TORCH = """
from types import SimpleNamespace
__version__ = "2.12.0+cu130"
version = SimpleNamespace(cuda="13.0")
cuda = SimpleNamespace(is_available=lambda: False)
compiled_with_cxx11_abi = lambda: True
"""


def add_package(site, name, source="", version=None):
    (site / name).mkdir(parents=True, exist_ok=True)
    (site / name / "__init__.py").write_text(source)
    if version:
        add_record(site, name, version)


def add_record(site, name, version):
    record = site / f"{name}-{version}.dist-info"
    record.mkdir()
    (record / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")


def add_extension(site, name, cxx_source, *flags, source=LOAD_LIBRARY):
    add_package(site, name, source)
    flags = [*flags, "-Wl,-z,now", f"-L{TORCH}/lib", "-ltorch_cpu"]
    compile_library(site / name / "_C.so", cxx_source, *flags)


def doctor(site, *arguments, **environment):
    result = run_python(site, "-m", "fastsparse_doctor", "--json", *arguments, **environment)
    assert result.stderr == ""
    report = json.loads(result.stdout)
    assert result.returncode == bool(report["findings"])
    return report


def finding(report, kind, subject):
    (match,) = [f for f in report["findings"] if (f["kind"], f["subject"]) == (kind, subject)]
    return match


def files_of(site):
    return {path: path.stat().st_mtime_ns for path in site.rglob("*")}


@pytest.fixture
def light_site(tmp_path):
    add_package(tmp_path, "torch", LIGHT_TORCH)
    return tmp_path


@pytest.mark.slow
def test_healthy_environment(tmp_path):
    result = run_python(tmp_path, "-m", "fastsparse_doctor", "--thorough")
    assert result.returncode == 0, result.stdout
    rows = [line.split() for line in result.stdout.splitlines()]
    assert ["cpu", "ok"] in rows
    assert ["cpu,", "thorough", "ok"] in rows
    assert ["cpu,", "fusion", "ok"] in rows
    assert any(row[:2] == ["edge", "network"] and row[4].endswith("x") for row in rows)
    assert any(row[:1] == ["PyTorch"] and row[-1] == torch.__version__ for row in rows)
    assert result.stdout.endswith("No problems found.\n")


@pytest.fixture(scope="module")
def broken_extensions(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    add_extension(
        site,
        "torch_sparse",
        "namespace c10 { struct RegisterOperators { ~RegisterOperators(); }; }\n"
        "c10::RegisterOperators registry;",
    )
    add_extension(
        site,
        "torch_scatter",
        "#include <string>\n"
        "namespace torch::jit { void parseSchemaOrName(const std::string&); }\n"
        'void define() { torch::jit::parseSchemaOrName("f() -> ()"); }',
        "-D_GLIBCXX_USE_CXX11_ABI=0",
    )
    runtime = compile_library(site / "gone.so", "void f() {}", "-Wl,-soname,libcudart.so.10.2")
    add_extension(site, "torch_cluster", "void f(); void g() { f(); }", runtime)
    add_extension(
        site,
        "torch_spline_conv",
        "__attribute__((constructor)) void start() { *(volatile int*)8 = 0; }",
    )
    add_extension(
        site,
        "torchvision",
        "namespace at { void removed(); } void f() { at::removed(); }",
        source="import contextlib, torch\n"
        "with contextlib.suppress(OSError): torch.ops.load_library(__path__[0] + '/_C.so')\n"
        "raise RuntimeError('operator torchvision::nms does not exist')",
    )
    add_package(site, "pyg_lib", "__version__ = '1.2'")
    before = files_of(site)
    report = doctor(site)
    return report | {"changed_files": files_of(site) != before}


@pytest.mark.slow
def test_symbol_lost_in_an_upgrade(broken_extensions):
    found = finding(broken_extensions, "undefined-symbol", "torch_sparse")
    assert "c10::RegisterOperators::~RegisterOperators()" in found["cause"]
    assert "_ZN3c1017RegisterOperatorsD1Ev" in found["cause"]
    assert f"another release than PyTorch {torch.__version__}" in found["cause"]
    assert "pip uninstall torch_sparse" in found["fix"]


@pytest.mark.slow
def test_old_cxx_abi(broken_extensions):
    cause = finding(broken_extensions, "cxx-abi", "torch_scatter")["cause"]
    assert "torch::jit::parseSchemaOrName(std::" in cause
    assert "_ZN5torch3jit17parseSchemaOrNameERKSs" in cause
    assert "old C++ ABI (_GLIBCXX_USE_CXX11_ABI=0)" in cause


@pytest.mark.slow
def test_library_of_another_cuda(broken_extensions):
    found = finding(broken_extensions, "cuda-mismatch", "torch_cluster")
    assert "it needs libcudart.so.10.2" in found["cause"]
    assert f"torch.version.cuda, which is {torch.version.cuda}" in found["cause"]
    assert "nvidia-smi" in found["cause"]
    assert "pip uninstall torch_cluster" in found["fix"]
    assert "stand-ins torch_cluster" in found["fix"]


@pytest.mark.slow
def test_import_that_crashes(broken_extensions):
    cause = finding(broken_extensions, "crash", "torch_spline_conv")["cause"]
    assert "signal 11 (Segmentation fault)" in cause


@pytest.mark.slow
def test_load_error_that_the_package_hides(broken_extensions):
    assert "at::removed()" in finding(broken_extensions, "undefined-symbol", "torchvision")["cause"]


@pytest.mark.slow
def test_real_package_hides_the_alias(broken_extensions):
    assert (
        "hides fastsparse's" in finding(broken_extensions, "hidden-alias", "torch_sparse")["cause"]
    )


@pytest.mark.slow
def test_broken_neighbours_leave_the_rest_alone(broken_extensions):
    assert broken_extensions["extensions"]["pyg_lib"] == "ok (1.2)"
    assert broken_extensions["self_tests"]["cpu"] == "ok"
    assert not broken_extensions["changed_files"]


@pytest.fixture(scope="module")
def wrong_product_and_old_pyg(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    with (copy_package(site).parent / "__init__.py").open("a") as source:
        source.write("SparseTensor.__matmul__ = lambda self, x: 2 * self.matmul(x)\n")
    add_package(site, "torch_geometric", "import torch\ntorch.jit.long_gone")
    return doctor(site)


@pytest.mark.slow
def test_wrong_results_fail_the_self_test(wrong_product_and_old_pyg):
    assert "product differs" in finding(wrong_product_and_old_pyg, "self-test", "cpu")["cause"]


@pytest.mark.slow
def test_pyg_that_needs_torchscript(wrong_product_and_old_pyg):
    found = finding(wrong_product_and_old_pyg, "no-torchscript", "torch_geometric")
    assert '"torch<2.16"' in found["fix"]


@pytest.mark.slow
def test_refused_build(tmp_path):
    restamp(copy_package(tmp_path) / CPU_LIBRARY, oldest_torch="9.0")
    report = doctor(tmp_path)
    assert report["stamp"]["oldest_torch"] == "9.0"
    assert report["findings"][-1] == {
        "kind": "build-mismatch",
        "subject": "fastsparse",
        "cause": f"fastsparse needs PyTorch 9.0 or newer, but this is PyTorch {torch.__version__}.",
        "fix": 'pip install --upgrade "torch>=9.0"',
    }


def test_broken_torch(tmp_path):
    add_package(tmp_path, "torch", "import ctypes; ctypes.CDLL(__path__[0] + '/_C.so')")
    source = 'extern "C" void ncclCommRegister(); void f() { ncclCommRegister(); }'
    compile_library(tmp_path / "torch/_C.so", source)
    report = doctor(tmp_path)
    assert "ncclCommRegister" in finding(report, "undefined-symbol", "torch")["cause"]
    assert report["stamp"]["oldest_torch"] == "2.10"


@pytest.mark.slow
def test_imports_that_hang_exit_or_raise(light_site):
    ignore_terminate = "import signal, time; signal.signal(signal.SIGTERM, signal.SIG_IGN)\n"
    add_package(light_site, "torch_cluster", "import time\ntime.sleep(1000)")
    add_package(light_site, "pyg_lib", ignore_terminate + "time.sleep(1000)")
    add_package(light_site, "torch_xla", "import os; print('fatal', flush=True); os._exit(0)")
    add_package(light_site, "torchtext", "import missing_dependency")
    add_package(light_site, "torchvision", "from . import file_baton")
    (light_site / "torchvision/file_baton.py").write_text("import time; time.sleep(1000)")
    report = doctor(light_site, "--timeout", "3")

    assert 'torch_cluster/__init__.py", line 2' in finding(report, "hang", "torch_cluster")["cause"]
    assert "did not finish in 3 s" in finding(report, "hang", "pyg_lib")["cause"]
    assert "torch_extensions" in finding(report, "hang", "torchvision")["fix"]
    assert "fatal" in finding(report, "crash", "torch_xla")["cause"]
    assert "missing_dependency" in finding(report, "import-error", "torchtext")["cause"]


def test_other_cuda_by_message_and_by_version(light_site):
    message = "PyTorch and torch_cluster were compiled with different CUDA versions."
    add_package(light_site, "torch_cluster", f"raise RuntimeError({message!r})")
    add_package(light_site, "pyg_lib", version="0.4.0+pt21cu118")
    add_package(light_site, "torchvision", version="0.27.0+cu132")
    report = doctor(light_site, **fake_driver(light_site, 13020))

    cause = finding(report, "cuda-mismatch", "torch_cluster")["cause"]
    assert message in cause
    assert "which is 13.0. The version that nvidia-smi shows (13.2) is only the newest" in cause
    assert "built for CUDA 11.8" in finding(report, "cuda-mismatch", "pyg_lib")["cause"]
    assert report["extensions"]["torchvision"] == "ok"


def test_driver_too_old_for_torch(light_site):
    report = doctor(light_site, **fake_driver(light_site, 12040))
    assert report["driver"] == {
        "cuda": "12.4",
        "gpus": [{"name": "Test GPU", "architecture": "86"}],
    }
    assert "up to CUDA 12.4" in finding(report, "driver-too-old", "driver")["cause"]


def test_duplicate_and_half_removed_installs(light_site):
    for leftover in ("~orch", "~-rch-2.1.0.dist-info", "~umpy"):
        (light_site / leftover).mkdir()
    add_package(light_site, "torchvision", version="0.25.0")
    add_record(light_site, "torchvision", "0.26.0")
    add_record(light_site, "torch_cluster", "1.6.3")
    (light_site / "torch_cluster").mkdir()
    report = doctor(light_site)

    leftovers = finding(report, "half-removed-install", "torch")
    assert "left ~-rch-2.1.0.dist-info, ~orch behind" in leftovers["cause"]
    assert f"{light_site}/~orch" in leftovers["fix"]
    assert (
        f"torch hides {TORCH.resolve()}" in finding(report, "duplicate-install", "torch")["cause"]
    )
    assert "installed over another" in finding(report, "duplicate-install", "torchvision")["cause"]
    assert "files are gone" in finding(report, "half-removed-install", "torch_cluster")["cause"]


def test_own_process_imports_neither_torch_nor_fastsparse(light_site):
    code = (
        "import sys; from fastsparse_doctor.cli import main; main(); "
        "print(sorted({'torch', 'fastsparse'} & set(sys.modules)))"
    )
    output = run_python(light_site, "-c", code).stdout
    assert "Problem 1: torch (duplicate-install)" in output
    assert output.endswith("\n[]\n")
