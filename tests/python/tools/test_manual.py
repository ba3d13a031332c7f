"""Runs the examples of the README and docs/, and checks the names that they give."""

import os
import re
import runpy
import subprocess
import sys

import pytest
import torch
import torch.distributed as dist
from ranks import LOOPBACK
from support import REPOSITORY

import fastsparse

FILES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]
PAGES = {file.stem: file.read_text(encoding="utf-8") for file in FILES}
# The examples of deployment.md are run by compilers/test_onnx.py.
RUN_ON_THEIR_OWN = "README", "tutorial", "memory", "deployment"


def blocks(page):
    """The language and the text of each."""
    return re.findall(r"^```(\w+)\n(.*?)^```", PAGES[page], re.DOTALL | re.MULTILINE)


def python_of(page):
    return "\n".join(text for language, text in blocks(page) if language == "python")


def run_examples(page, folder):
    """From a file, which torch.compile may read."""
    (folder / "example.py").write_text(python_of(page))
    try:
        return runpy.run_path(str(folder / "example.py"))
    finally:
        if "accelerate_pyg" in python_of(page):
            fastsparse.accelerate_pyg(False)


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in PAGES if python_of(p) and p not in RUN_ON_THEIR_OWN])
def test_examples(page, tmp_path, capsys):
    if "accelerate_pyg" in python_of(page):
        pytest.importorskip("torch_geometric")
    run_examples(page, tmp_path)
    printed = capsys.readouterr().out
    for error in re.findall(r"print\(error\)  # (.*)", python_of(page)):
        assert error in printed


def test_the_examples_on_memory(tmp_path, monkeypatch):
    names = run_examples("memory", tmp_path)
    adj, x = names["adj"], names["x"]
    for variable, value in LOOPBACK.items():
        monkeypatch.setenv(variable, value)
    dist.init_process_group("gloo", (tmp_path / "store").as_uri(), rank=0, world_size=1)
    try:
        torch.testing.assert_close(names["propagate"](adj, x), fastsparse.gcn_norm(adj) @ x)
    finally:
        dist.destroy_process_group()


def test_the_readme_quotes_its_example():
    source = (REPOSITORY / "examples/own_layer.py").read_text()
    without_types = re.sub(r"(:| ->) Tensor", "", source)
    assert " ".join(python_of("README").split()) in " ".join(without_types.split())


@pytest.mark.slow
def test_the_tutorial(tmp_path):
    """Follows it as a reader does. Only the times and the folder may differ."""
    script, commands = tmp_path / "train.py", 0
    for language, text in blocks("tutorial"):
        if language == "python":
            script.write_text(text)
        elif language == "diff":
            old, new = (line[1:] for line in text.splitlines())
            assert old in script.read_text()
            script.write_text(script.read_text().replace(old, new))
        else:
            command, expected = text.removeprefix("$ python ").split("\n", 1)
            printed = subprocess.check_output(
                [sys.executable, "-u", *command.split()],
                cwd=tmp_path,
                env=os.environ | {"PYTHONWARNINGS": "ignore"},
                stderr=subprocess.STDOUT,
                text=True,
            ).replace(f"{tmp_path.resolve()}/", "")
            assert re.sub(r"[\d,]+ ms", "", printed) == re.sub(r"[\d,]+ ms", "", expected)
            commands += 1
    assert commands > 0


def sources(*patterns):
    files = (file for pattern in patterns for file in REPOSITORY.glob(pattern))
    return "\n".join(file.read_text(encoding="utf-8") for file in files if file.is_file())


def test_the_table_has_each_environment_variable():
    code = sources("python/**/*.py", "tests/**/*.py", "csrc/**/*.cpp", "cuda/**/*.cu")
    build = sources("CMakeLists.txt", "cmake/*", "csrc/**/CMakeLists.txt", "cuda/CMakeLists.txt")
    read = {*re.findall(r'"(FASTSPARSE_\w+)"', code), *re.findall(r"\$ENV\{(\w+)\}", build)}
    first_column = " ".join(re.findall(r"^\| (`.*?) \|", PAGES["environment"], re.MULTILINE))
    assert set(re.findall(r"\w+", first_column)) == read


@pytest.mark.parametrize("page", PAGES)
def test_named_files_and_targets_exist(page):
    folders = r"\b(?:benchmarks|csrc|cuda|docs|examples|make|tests|_[a-z]+)/[\w./]*\w"
    missing = [
        path
        for path in re.findall(rf"(?<![\w/]){folders}", PAGES[page])
        if not any(
            (root / path).exists() for root in (REPOSITORY, REPOSITORY / "python/fastsparse")
        )
    ]
    assert missing == []
    phony = re.findall(r"^\.PHONY:(.*)", sources("Makefile", "make/*.mk"), re.MULTILINE)
    targets = re.findall(r"(?:`|^)make ([a-z][a-z-]+)(?:`| +[A-Z#]|$)", PAGES[page], re.MULTILINE)
    assert set(targets) - set(" ".join(phony).split()) == set()
