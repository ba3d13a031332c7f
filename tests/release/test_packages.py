"""Builds the distributions once, and uses them from outside the checkout as a user would."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
DIST = ROOT / "dist"
ARCHITECTURES = re.search(r'ARCH_LIST = "(.*)"', (ROOT / "pyproject.toml").read_text())[1]
PYTHON_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"


def run(*command, cwd=None, **environment):
    """Returns what the command printed, which pytest also shows on a failure."""
    result = subprocess.run(
        command,
        cwd=cwd,
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    print(result.stdout)
    result.check_returncode()
    return result.stdout


class Environment:
    def __init__(self, folder):
        self.folder = folder
        self.bin = folder / "env/bin"

    def create(self, *requirements):
        run("uv", "venv", "--seed", "--python", sys.executable, self.bin.parent)
        self.install(*requirements)

    def install(self, *requirements):
        run("uv", "pip", "install", "--python", self.bin / "python", *requirements, cwd=ROOT)

    def run(self, program, *arguments, **environment):
        return run(self.bin / program, *arguments, cwd=self.folder, **environment)

    def check_demo(self):
        location = self.run("python", "-c", "import fastsparse; print(fastsparse.__file__)")
        assert Path(location.strip()).is_relative_to(self.bin.parent)
        assert "accuracy" in self.run("python", "-m", "fastsparse", "demo").lower()
        assert "No problems found." in self.run("fastsparse-doctor")

    def check_python_tests(self):
        tests = ROOT / "tests/python", ROOT / "tests/install"
        options = "--quiet", "-n", "auto", "--dist", "loadfile"
        self.run("python", "-m", "pytest", *options, *tests, OMP_WAIT_POLICY="PASSIVE")


@pytest.fixture
def environment(tmp_path):
    yield Environment(tmp_path)
    shutil.rmtree(tmp_path / "env", ignore_errors=True)  # Each holds gigabytes of torch.


@pytest.fixture(scope="module")
def sdist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdist")
    run("uv", "build", "--sdist", "--python", sys.executable, "--out-dir", folder, ROOT)
    (path,) = folder.glob("*.tar.gz")
    return path


@pytest.fixture(scope="module")
def wheel(request):
    """The wheel that FASTSPARSE_WHEEL names, or else one built from the sdist for every GPU."""
    if "FASTSPARSE_WHEEL" in os.environ:
        return Path(os.environ["FASTSPARSE_WHEEL"]).resolve()
    shutil.rmtree(DIST, ignore_errors=True)
    run(
        *("uv", "build", "--wheel", "--python", sys.executable, "--out-dir", DIST),
        request.getfixturevalue("sdist"),
        FASTSPARSE_CUDA="ON",
        TORCH_CUDA_ARCH_LIST=ARCHITECTURES,
    )
    (path,) = DIST.glob("*.whl")
    return path


def test_wheel_contents(wheel, tmp_path):
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
        cuda_library = archive.extract("fastsparse/_native/libfastsparse_cuda.so", tmp_path)
    assert names >= {
        "fastsparse/py.typed",
        "fastsparse/_native/libfastsparse_cpu.so",
        "fastsparse/cmake/fastsparseConfig.cmake",
        "fastsparse/include/fastsparse/ops.h",
        "fastsparse_aliases.pth",
        "fastsparse_aliases/torch_scatter/__init__.py",
        "fastsparse_aliases/torch_sparse/__init__.py",
        "fastsparse_aliases/_fastsparse_optional/torch_cluster/__init__.py",
        "fastsparse_aliases/pyg_lib/__init__.py",
    }
    assert [name for name in names if not name.startswith("fastsparse")] == []

    # Not every toolkit has cuobjdump, but torch's Triton does.
    cuobjdump = Path(sysconfig.get_path("platlib"), "triton/backends/nvidia/bin/cuobjdump")
    machine_code = run(cuobjdump, "--list-elf", cuda_library)
    for architecture in ARCHITECTURES.removesuffix("+PTX").replace(".", "").split():
        assert f".sm_{architecture}.cubin" in machine_code
    assert ".sm_120.ptx" in run(cuobjdump, "--list-ptx", cuda_library)


def test_demo_from_wheel(wheel, environment):
    environment.create(wheel)
    environment.check_demo()
    aliased = "import fastsparse as f, torch_sparse as t; print(t.SparseTensor is f.SparseTensor)"
    assert environment.run("python", "-c", aliased) == "True\n"


NEEDY_PROJECT = """
[project]
name = "needy"
version = "1"
dependencies = [
  "torch-scatter==2.1.2", "torch_sparse>=0.6", "torch-cluster", "torch-spline-conv", "pyg-lib>=0.6",
]
"""


def test_the_pyg_extra_and_stand_ins_are_all_that_is_needed(wheel, environment):
    (environment.folder / "needy").mkdir()
    (environment.folder / "needy/pyproject.toml").write_text(NEEDY_PROJECT)
    run("uv", "build", "--wheel", "--python", sys.executable, cwd=environment.folder / "needy")
    (needy,) = (environment.folder / "needy/dist").glob("*.whl")
    environment.create(f"{wheel}[pyg]")
    environment.run("python", "-m", "fastsparse", "stand-ins")

    environment.run("pip", "install", "--no-index", needy)
    environment.run("pip", "uninstall", "--yes", "needy")
    environment.install("--offline", "--no-build", needy)
    assert "No broken requirements" in environment.run("pip", "check")
    assert "No problems found." in environment.run("fastsparse-doctor")
    code = (
        "import torch, torch_cluster, torch_geometric.nn as nn\n"
        "print(nn.knn_graph(torch.eye(3), 2).equal(torch_cluster.knn_graph(torch.eye(3), 2)))"
    )
    assert environment.run("python", "-c", code).endswith("True\n")


def test_demo_from_sdist_offline(sdist, environment):
    environment.create("--group", "build", "scikit-build-core", "setuptools")
    options = ["--no-build-isolation", "--no-index"]
    environment.run("pip", "install", *options, sdist, FASTSPARSE_CUDA="OFF")
    environment.check_demo()


def test_demo_from_git_url(environment):
    environment.create("torch")
    environment.run("pip", "install", f"git+{ROOT.as_uri()}", FASTSPARSE_CUDA="OFF")
    environment.check_demo()


@pytest.mark.parametrize("torch", ["torch==2.10.0", "torch==2.13.0", "torch"])
def test_python_tests_on_pypi_torch(wheel, environment, torch):
    environment.create(wheel, torch, "--group", "test")
    environment.check_python_tests()


@pytest.mark.skipif(not shutil.which("micromamba"), reason="needs micromamba")
def test_python_tests_on_conda_forge_torch(wheel, environment):
    run(
        *("micromamba", "create", "--yes", "--quiet", "--prefix", environment.bin.parent),
        *("--channel", "conda-forge", f"python={PYTHON_VERSION}", "pytorch-cpu>=2.10"),
    )
    environment.install(wheel, "--group", "test")
    environment.check_python_tests()


def test_torch_2_8_gets_one_short_message(wheel, environment):
    environment.create("torch==2.8.0", "numpy")
    environment.install("--no-deps", wheel)
    with pytest.raises(subprocess.CalledProcessError) as failure:
        environment.run("python", "-c", "import fastsparse")
    output = failure.value.stdout
    assert output.count("Traceback") == 1
    assert "undefined symbol" not in output
    cause, fix = output.splitlines()[-2:]
    assert "fastsparse needs PyTorch 2.10 or newer, but this is PyTorch 2.8.0" in cause
    assert fix == 'Fix: pip install --upgrade "torch>=2.10"'
