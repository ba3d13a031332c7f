import json
import subprocess
import sys
from pathlib import Path

import pytest


def benchmark(gpu, command, sizes="--scale 0.0005 --graphs like_arxiv --widths 16 --rounds 1"):
    options = f"--device {gpu} {sizes}"
    result = subprocess.run(
        [sys.executable, "-m", "benchmarks", *command.split(), *options.split()],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_benchmark_runs_and_its_peers_agree(gpu, tmp_path):
    names = "forward forward_backward max_forward_backward scatter_softmax gat_attention edge_sum"
    text = benchmark(gpu, f"operators {names} knn_batches graph_tools --output {tmp_path}")
    assert "no failures" in text
    first = json.loads((tmp_path / "operators.jsonl").read_text().splitlines()[0])
    assert gpu.type == "cpu" or "cuSPARSE" in first["seconds"]


def test_the_constants_can_be_swept(gpu):
    assert "l2_percent=45 narrowest_tile=64" in benchmark(gpu, "tuning")


@pytest.mark.parametrize(
    ("command", "sizes"),
    [
        ("pyg-layers --groups mlps --no-compile", "--graphs dense --max-edges 300000 --rounds 1"),
        ("headline --no-compile", "--scale 0.25 --graphs like_cora --widths 64 --rounds 1"),
        ("forces", "--widths 64 --rounds 1"),
        ("pyg-models --models GCN", "--molecules 32 --graphs small"),
    ],
)
def test_the_studies_of_models_run_and_agree(gpu, command, sizes, tmp_path):
    pytest.importorskip("torch_geometric")
    if gpu.type != "cuda":
        pytest.skip("times and peaks of memory come from torch.cuda")
    text = benchmark(gpu, command, f"{sizes} --output {tmp_path}")
    assert "geometric mean" in text
    assert "no failures" in text
