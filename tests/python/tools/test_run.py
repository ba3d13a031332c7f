"""`python -m fastsparse run`."""

import os
import subprocess
import sys

import pytest
from pyg_support import pyg  # noqa: F401 - skips without it
from support import REPOSITORY

WITH_WORKERS = """
import importlib.util, multiprocessing, sys
assert "torch" not in sys.modules or __name__ != "__main__"
assert importlib.util.find_spec("torch_geometric")
import torch
from torch_geometric.nn import GCNConv, SAGEConv

def work(aggr):
    SAGEConv(64, 2, aggr)(torch.ones(3, 64), torch.randint(3, (2, 1024)))

if __name__ == "__main__":
    torch.set_num_threads(1)
    GCNConv(2, 2)(torch.ones(3, 2), torch.tensor([[0, 1], [1, 2]]))
    for method, aggr in ("spawn", "mean"), ("fork", "max"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            pool.map(work, [aggr] * 2)
    print(sys.argv[1:])
    sys.exit(3)
"""


def run(*arguments, folder):
    path = [folder, REPOSITORY / "python/aliases", os.environ.get("PYTHONPATH")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(str(each) for each in path if each)}
    command = [sys.executable, "-m", "fastsparse", "run", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=environment)


@pytest.mark.slow
def test_the_report_covers_the_script_and_its_workers(tmp_path):
    (tmp_path / "train.py").write_text(WITH_WORKERS)
    done = run("--report", tmp_path / "train.py", "--report", "-m", "a b", folder=tmp_path)
    assert (done.returncode, done.stdout) == (3, "['--report', '-m', 'a b']\n"), done.stderr
    assert done.stderr.splitlines()[-3:] == [
        "GCNConv: 1 fused",
        "SAGEConv: 2 fused",
        "    2 not fused: neither a sum nor a mean",
    ]


def test_a_module_runs_after_the_users_own_sitecustomize(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("MARK = 7")
    (tmp_path / "task.py").write_text("import sitecustomize; print(__name__, sitecustomize.MARK)")
    done = run("-m", "task", folder=tmp_path)
    assert (done.returncode, done.stdout, done.stderr) == (0, "__main__ 7\n", "")


@pytest.mark.slow
def test_the_example_learns_on_fused_layers(tmp_path):
    example = REPOSITORY / "examples/pyg_train.py"
    done = run("--report", example, "--nodes", 3000, "--epochs", 40, folder=tmp_path)
    assert done.stderr.splitlines()[-1] == "GCNConv: 123 fused"
    assert float(done.stdout.split()[-1]) > 0.8
