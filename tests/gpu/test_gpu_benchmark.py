import subprocess
import sys
from pathlib import Path


def test_benchmark_runs_and_its_peers_agree(gpu):
    options = f"--device {gpu} --scale 0.0005 --graphs arxiv --widths 16 --rounds 1 --sweep"
    result = subprocess.run(
        [sys.executable, "-m", "benchmarks.gpu", *options.split()],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    assert "geometric mean" in result.stdout
    assert "cannot run" not in result.stdout
    assert "piece_steps" in result.stdout
    assert gpu.type == "cpu" or "cuSPARSE ALG2" in result.stdout
