"""The benchmark runs, reports a missing peer as missing, and checks what it times."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

RUN = Path(__file__).parents[2] / "benchmarks" / "run.py"


@pytest.mark.skipif(not RUN.exists(), reason="needs the checkout's benchmarks folder")
def test_every_operation_on_a_folder_of_graphs(tmp_path):
    pytest.importorskip("matplotlib")
    edge_index = np.random.default_rng(0).integers(40, size=(2, 300))
    np.savez(tmp_path / "tiny.npz", edge_index=edge_index, shape=[40, 45])
    options = ["--graphs", tmp_path, "--widths", "3", "--threads", "1", "--output", tmp_path]
    done = subprocess.run([sys.executable, RUN, *options], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "missing" in done.stdout
    results = json.loads((tmp_path / "cpu.json").read_text())["results"]
    assert {"forward", "scatter_max", "set_diag"} <= {result["operation"] for result in results}
    assert (tmp_path / "cpu.png").stat().st_size > 0
