import subprocess
import sys
from pathlib import Path


def benchmark(gpu, command):
    options = f"--device {gpu} --scale 0.0005 --graphs like_arxiv --widths 16 --rounds 1"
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
    text = benchmark(gpu, f"operators {names} knn_batches graph_tools --output {tmp_path}/gpu")
    assert "no failures" in text
    assert gpu.type == "cpu" or "cuSPARSE" in text.partition("missing")[0]


def test_the_constants_can_be_swept(gpu):
    assert "l2_percent=45 narrowest_tile=64" in benchmark(gpu, "tuning")
