"""`python -m fastsparse run`."""

import os
import re
import subprocess
import sys

import pytest
from pyg_support import pyg  # noqa: F401 - skips without it
from support import REPOSITORY, run_python

WITH_WORKERS = """
import importlib.util, multiprocessing, sys
assert "torch" not in sys.modules or __name__ != "__main__"
assert importlib.util.find_spec("torch_geometric")
import torch
from torch_geometric.nn import GCNConv, SAGEConv

def work(aggr):
    SAGEConv(64, 2, aggr)(torch.ones(3, 64), torch.randint(3, (2, 8192)))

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
    assert "torch_geometric.nn.conv.gcn_conv.GCNConv\n    1 calls, 1 fused, " in done.stderr
    assert "torch_geometric.nn.conv.sage_conv.SAGEConv\n    4 calls, 4 fused, " in done.stderr


PLAIN = """
import {first}, torch, sys

class Plain(torch.nn.Module):
    def forward(self, x, edge_index):
        return total(x[edge_index[0]].tanh(), edge_index[1], x)

def total(messages, index, like):
    return torch.zeros_like(like).index_add_(0, index, messages)

args = torch.ones(3, 64), torch.randint(3, (2, 8192))
Plain()(*args)
with torch.profiler.profile() as profile:
    {compiles} and torch.compile(Plain())(*args)
print("torch_geometric" in sys.modules, "_message_program" in profile.key_averages().table())
"""


@pytest.mark.slow
@pytest.mark.parametrize(("first", "compiles"), [("torch", True), ("fastsparse", False)])
def test_a_plain_module_is_found_without_pyg(first, compiles, tmp_path):
    (tmp_path / "train.py").write_text(PLAIN.format(first=first, compiles=compiles))
    done = run("--report", tmp_path / "train.py", folder=tmp_path)
    assert (done.returncode, done.stdout) == (0, f"False {compiles}\n"), done.stderr
    assert f"__main__.Plain\n    {1 + compiles} calls, 1 fused, " in done.stderr


@pytest.mark.slow
def test_a_script_may_switch_fusion_on_itself(tmp_path):
    (tmp_path / "task.py").write_text("import fastsparse; fastsparse.accelerate_pyg()")
    done = run("-m", "task", folder=tmp_path)
    assert done.returncode == 0, done.stderr


def test_a_module_runs_after_the_users_own_sitecustomize(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("MARK = 7")
    (tmp_path / "task.py").write_text("import sitecustomize; print(__name__, sitecustomize.MARK)")
    done = run("-m", "task", folder=tmp_path)
    assert (done.returncode, done.stdout, done.stderr) == (0, "__main__ 7\n", "")


@pytest.mark.slow
def test_a_finder_without_find_spec_is_passed_over(tmp_path):
    (tmp_path / "task.py").write_text(
        "import sys, types\n"
        "sys.meta_path.insert(1, types.SimpleNamespace(find_module=lambda *_: None))\n"
        "import torch\n"
        "print('fastsparse._fuse.layers' in sys.modules)"
    )
    done = run("-m", "task", folder=tmp_path)
    assert (done.returncode, done.stdout) == (0, "True\n"), done.stderr


WITHOUT_TORCHSCRIPT = """
import torch
vars(torch.jit).pop("script", None)
names = set(vars(torch.jit))
from torch_geometric.nn import TopKPooling
x, edge_index, *_ = TopKPooling(2, 0.5)(torch.rand(4, 2), torch.ones(4, 4).nonzero().t())
print(len(x), edge_index.size(1), set(vars(torch.jit)) == names)
"""


@pytest.mark.slow
def test_pyg_imports_without_torchscript_and_without_the_command():
    assert run_python(WITHOUT_TORCHSCRIPT) == "2 4 True"


@pytest.mark.slow
def test_the_example_learns_on_fused_layers(tmp_path):
    example = REPOSITORY / "examples/pyg_train.py"
    done = run("--report", example, "--nodes", 3000, "--epochs", 40, folder=tmp_path)
    assert "GCNConv\n    123 calls, 123 fused, " in done.stderr
    assert float(done.stdout.split()[-1]) > 0.8


@pytest.mark.slow
def test_the_plain_potential_has_the_same_loss_curve(tmp_path):
    example = REPOSITORY / "examples/plain_potential.py"
    assert "fastsparse" not in example.read_text()
    plain = run_python("import sys; sys.argv[1:] = ['--steps', '6']\n" + example.read_text())
    done = run("--report", example, "--steps", 6, folder=tmp_path)
    assert done.returncode == 0, done.stderr
    expected, actual = (
        [float(loss) for loss in re.findall(r"loss (\S+)", text)] for text in (plain, done.stdout)
    )
    assert actual == pytest.approx(expected, rel=1e-3)
    assert actual[5] < actual[0] / 2
    assert "__main__.Potential\n    6 calls, 6 fused" in done.stderr
