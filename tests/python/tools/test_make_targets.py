"""`make test-gpu`, `sanitize-gpu` and `bench-gpu`, in a small project with a mock of torch.cuda."""

import importlib.util
import os
import shutil
import subprocess
import sys

import pytest
from support import REPOSITORY

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="the targets are for Linux"),
]

TORCH = """
import types

def synchronize(index):
    if cuda.error:
        raise RuntimeError(cuda.error)

cuda = types.SimpleNamespace(
    error=None,
    synchronize=synchronize,
    is_initialized=lambda: True,
    device_count=lambda: 1,
    get_device_properties=lambda index: types.SimpleNamespace(total_memory=4 << 30),
)
"""

KERNEL_TESTS = """
import os, pytest, signal, time, torch

@pytest.mark.parametrize("device", ["cuda:0"])
@pytest.mark.parametrize("case", {cases})
def test_repeats(device, case):
    torch.cuda.synchronize(0)
    if case in ("sticky", "unseen"):
        torch.cuda.error = "an illegal memory access"
    if case == "sticky":
        torch.cuda.synchronize(0)
    if case == "crash":
        os._exit(139)
    if case == "hang":
        time.sleep(1)  # for a worker's reports to arrive
        os.kill(int(open("driver").read()), signal.SIGTERM)
        time.sleep(600)
    assert case != "wrong"
"""

SANITIZER = """#!/bin/sh
tool=$6
shift 6
"$@"
status=$?
[ $tool = synccheck ] && errors=1 || errors=0
echo "========= ERROR SUMMARY: $errors errors"
exit $((status + errors))
"""

BENCHMARKS = """
import sys
print("ran", *sys.argv[1:])
print("left out for lack of time: 3 cases\\nno losses\\na table\\nno wrong results")
sys.exit(sys.argv[1] == "headline" and "no room")
"""


@pytest.fixture
def project(tmp_path):
    shutil.copytree(REPOSITORY / "make", tmp_path / "make")
    shutil.copy(REPOSITORY / "Makefile", tmp_path)
    files = {
        "make/mock.mk": "gpu-build:\n\t@echo built; $(BUILD)",
        "python/torch.py": TORCH,
        "python/benchmarks.py": BENCHMARKS,
        "bin/compute-sanitizer": SANITIZER,
        "bin/python3": f'#!/bin/sh\necho $$ > driver\nexec "{sys.executable}" "$@"',
        "tests/gpu/test_a.py": "def test_another(): pass",
        "tests/python/test_b.py": "def test_on_cuda(): pass\ndef test_on_the_host(): assert False",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    return tmp_path


def make(project, *arguments, cases=("right",)):
    """Returns whether it passed, and the summary."""
    (project / "tests/gpu/test_gpu_kernels.py").write_text(KERNEL_TESTS.format(cases=list(cases)))
    done = subprocess.run(
        ["make", "--no-print-directory", "VENV=", "RESULTS=the logs", *arguments],
        cwd=project,
        env={"PATH": f"{project}/bin:{os.environ['PATH']}"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    _, heading, summary = done.stdout.rpartition("== Summary, with the logs in the logs\n")
    assert heading, done.stdout + done.stderr
    return done.returncode == 0, summary


def log(project, name):
    return (project / "the logs" / f"{name}.log").read_text()


@pytest.fixture(params=["one process", "workers"])
def is_parallel(request, project):
    if request.param == "one process":
        (project / "python/sitecustomize.py").write_text(
            "import os, sys\n"
            "sys.modules['xdist'] = None\n"
            "os.environ['PYTEST_DISABLE_PLUGIN_AUTOLOAD'] = '1'"
        )
    elif not importlib.util.find_spec("xdist"):
        pytest.skip("needs pytest-xdist")
    return request.param == "workers"


@pytest.mark.parametrize("is_parallel", ["one process"], indirect=True)
def test_the_kernels_are_tested_first(project, is_parallel):
    passed, summary = make(project, "test-gpu")
    assert passed
    assert summary.endswith("\n  3 passed\n")
    text = log(project, "tests")
    assert text.index("::test_repeats") < text.index("::test_another") < text.index("::test_on_")


def test_a_sticky_error_or_a_crash_fails_only_its_own_test(project, is_parallel):
    cases = "sticky", "right", "unseen", "crash", "also right"
    passed, summary = make(project, "test-gpu", cases=cases)
    assert not passed
    assert "\n  3 failed, 4 passed\n" in summary
    for case in "sticky", "unseen":
        assert f"[{case}-cuda:0]: RuntimeError: an illegal memory access\n" in summary
    assert "[crash-cuda:0]: " in summary
    assert "raise RuntimeError(cuda.error)" in log(project, "tests")
    assert ("[gw0]" in log(project, "tests")) == is_parallel


def test_an_interrupted_run_keeps_its_tracebacks(project, is_parallel):
    passed, summary = make(project, "test-gpu", cases=["wrong", "hang"])
    assert not passed
    assert "[wrong-cuda:0]: AssertionError" in summary
    assert "interrupted tests/gpu/test_gpu_kernels.py::test_repeats[hang-cuda:0]" in summary
    assert 'assert case != "wrong"' in log(project, "tests")


@pytest.mark.parametrize(("build", "verdict"), [("false", "FAILED"), ("sleep 600", "OUT OF TIME")])
def test_nothing_runs_without_a_build_and_the_time_includes_it(project, build, verdict):
    minutes = 0.01 if verdict == "OUT OF TIME" else 9
    passed, summary = make(project, "test-gpu", f"BUILD={build}", f"MINUTES={minutes}")
    assert not passed
    assert summary.startswith(f"build: {verdict}")
    assert "tests:" not in summary


def test_every_sanitizer_runs_and_one_error_fails_the_target(project):
    passed, summary = make(project, "sanitize-gpu")
    assert not passed
    assert [line.partition(",")[0].strip() for line in summary.splitlines()] == [
        "build: ok",
        *("memcheck: ok", "1 passed", "ERROR SUMMARY: 0 errors"),
        *("synccheck: FAILED", "1 passed", "ERROR SUMMARY: 1 errors"),
        *("racecheck: ok", "1 passed", "ERROR SUMMARY: 0 errors"),
    ]


def test_the_operators_get_the_time_that_the_headline_leaves(project):
    passed, summary = make(project, "bench-gpu", "ARGS=forward --widths 64", "MINUTES=100")
    assert not passed
    assert "headline: FAILED" in summary
    assert (
        "3 cases\n  no losses\n  a table\n  no wrong results\n  no room\noperators: ok" in summary
    )
    assert summary.endswith("3 cases\n  no wrong results\n")
    command, _, rest = log(project, "operators").splitlines()[0].partition(" --minutes ")
    assert command == "ran operators forward --widths 64 --device cuda"
    minutes, _, output = rest.partition(" --output ")
    assert 70 < float(minutes) < 100
    assert output == "the logs"
