"""The stand-in distributions, in virtual environments that borrow this one's torch."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest
from broken import PACKAGE, ROOT, TORCH

NAMES = ["torch_scatter", "torch_sparse", "torch_cluster", "torch_spline_conv", "pyg_lib"]
REQUIREMENTS = ["torch-scatter==2.1.2", "torch_sparse>=0.6", *NAMES[2:]]


class Environment:
    """It has no pip of its own."""

    def __init__(self, folder):
        venv.create(folder, symlinks=True)
        self.python = folder / "bin/python"
        self.site = Path(sysconfig.get_path("purelib", vars={"base": folder}))
        borrowed = PACKAGE.parent, ROOT / "python/aliases", TORCH.parent
        (self.site / "borrowed.pth").write_text("".join(f"{each}\n" for each in borrowed))

    def run(self, *command, status=0):
        variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        result = subprocess.run(command, capture_output=True, text=True, env=variables)
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout + result.stderr

    def stand_ins(self, *arguments, status=0):
        return self.run(self.python, "-m", "fastsparse", "stand-ins", *arguments, status=status)

    def manage(self, installer, action, *arguments):
        if installer == "uv":
            return self.run("uv", "pip", action, "--python", self.python, *arguments)
        confirmed = ["--yes"] if action == "uninstall" else []
        pip = sys.executable, "-m", "pip", "--python", self.python
        return self.run(*pip, action, *confirmed, *arguments)

    def listing(self):
        return sorted(path.name for path in self.site.iterdir() if path.name != "__pycache__")


@pytest.fixture
def environment(tmp_path):
    return Environment(tmp_path / "env")


@pytest.fixture(params=["pip", "uv"])
def installer(request):
    if request.param == "pip":
        pytest.importorskip("pip")
    elif not shutil.which("uv"):
        pytest.skip("needs uv")
    return request.param


@pytest.mark.slow
def test_installers_count_them_and_remove_them(environment, installer):
    environment.stand_ins()
    installed = environment.listing()
    environment.manage(installer, "install", "--no-index", *REQUIREMENTS)
    assert environment.listing() == installed
    environment.manage(installer, "uninstall", *NAMES)
    assert environment.listing() == ["borrowed.pth"]


def test_wheels_serve_find_links(environment, installer, tmp_path):
    environment.stand_ins("--wheel-dir", tmp_path / "wheels")
    assert environment.listing() == ["borrowed.pth"]
    environment.manage(installer, "install", "--no-index", "-f", tmp_path / "wheels", *REQUIREMENTS)
    assert "pyg_lib-0.8.0+1.fastsparse.dist-info" in environment.listing()
    with zipfile.ZipFile(next(tmp_path.glob("wheels/torch_cluster-*"))) as wheel:
        metadata = wheel.read("torch_cluster-1.6.3+1.fastsparse.dist-info/METADATA")
    assert b"Summary: Not the original torch_cluster" in metadata


def test_they_outrank_pygs_builds(environment, installer, tmp_path):
    wheels, version = tmp_path / "wheels", "2.1.2+pt28cu128"
    environment.stand_ins("torch_scatter", "--wheel-dir", wheels)
    with zipfile.ZipFile(wheels / f"torch_scatter-{version}-py3-none-any.whl", "w") as wheel:
        info = f"torch_scatter-{version}.dist-info"
        metadata = f"Metadata-Version: 2.1\nName: torch_scatter\nVersion: {version}\n"
        wheel.writestr(f"{info}/METADATA", metadata)
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")
    environment.manage(installer, "install", "--no-index", "-f", wheels, "torch_scatter")
    assert environment.listing() == ["borrowed.pth", "torch_scatter-2.1.2+1.fastsparse.dist-info"]


@pytest.mark.slow
def test_versions_are_those_of_the_aliases_and_the_doctor_agrees(environment):
    environment.stand_ins()
    code = f"""
import importlib.metadata, torch_cluster.rw, fastsparse
assert torch_cluster.knn is fastsparse.knn
for name in {NAMES}:
    assert importlib.metadata.version(name) == __import__(name).__version__ + "+1.fastsparse"
"""
    environment.run(environment.python, "-c", code)
    report = json.loads(environment.run(environment.python, "-m", "fastsparse_doctor", "--json"))
    assert {report["extensions"][name] for name in NAMES} == {
        "ok (fastsparse's alias, with its stand-in)"
    }


@pytest.mark.slow
def test_an_original_is_replaced_only_when_asked(environment):
    files = ["torch_cluster/__init__.py", "test/own.py", "torch_cluster-1.6.1.dist-info/METADATA"]
    record = "torch_cluster-1.6.1.dist-info/RECORD"
    for path in *files, "test/foreign.py":
        (environment.site / path).parent.mkdir(exist_ok=True)
        (environment.site / path).write_text("Name: torch_cluster\nVersion: 1.6.1\n")
    (environment.site / record).write_text("".join(f"{path},,\n" for path in [*files, record]))
    before = environment.listing()

    assert "original torch_cluster 1.6.1 is installed" in environment.stand_ins(status=1)
    assert environment.listing() == before
    environment.stand_ins("pyg-lib")
    environment.stand_ins("torch_cluster", "pyg_lib", "--replace")
    assert environment.listing() == [
        "borrowed.pth",
        "pyg_lib-0.8.0+1.fastsparse.dist-info",
        "test",
        "torch_cluster-1.6.3+1.fastsparse.dist-info",
        "torch_cluster.py",
    ]
    assert [path.name for path in (environment.site / "test").iterdir()] == ["foreign.py"]
