"""The benchmark runs, reports a missing peer as missing, and refuses a wrong result."""

import dataclasses
import gzip
import importlib
import json
import subprocess
import sys

import numpy as np
import pytest
from support import REPOSITORY

pytestmark = pytest.mark.skipif(
    not (REPOSITORY / "benchmarks").exists(), reason="needs the checkout's benchmarks folder"
)


def benchmark(*arguments):
    command = [sys.executable, "-m", "benchmarks", *arguments, "--threads", "1"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=REPOSITORY)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
def test_every_operation_on_a_folder_of_graphs(tmp_path):
    pytest.importorskip("matplotlib")
    edge_index = np.random.default_rng(0).integers(40, size=(2, 300))
    np.savez(
        tmp_path / "square.npz",
        edge_index=np.hstack([edge_index, edge_index[::-1]]),
        shape=[40, 40],
    )
    options = ["--graphs", tmp_path, "--widths", "3", "--scale", "0.003", "--rounds", "1", "--plot"]
    text = benchmark("operators", *options, "--output", tmp_path / "all")
    assert "missing: " in text
    assert "no failures" in text
    lines = (tmp_path / "all.jsonl").read_text().splitlines()[1:]
    timed = {case["operation"] for case in map(json.loads, lines) if case["seconds"]}
    assert {"forward", "pooling", "set_diag", "batched_index", "tiny_calls", "knn", "hgt"} <= timed
    assert (tmp_path / "all.png").stat().st_size > 0


@pytest.mark.parametrize("culprit", ["fastsparse", "embedding_bag"])
def test_a_planted_wrong_result_is_refused(culprit, tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(REPOSITORY)
    registry = importlib.import_module("benchmarks.operations.registry")
    honest = registry.OPERATIONS["forward"]

    def one_element_off(graph, width):
        out = honest.contenders[culprit](graph, width)()
        out[7, 1] += 0.01
        return lambda: out

    both = {name: honest.contenders[name] for name in ("fastsparse", "embedding_bag")}
    planted = dataclasses.replace(honest, contenders=both | {culprit: one_element_off})
    monkeypatch.setitem(registry.OPERATIONS, "forward", planted)
    options = f"operators forward --graphs small --widths 3 4 --rounds 1 --output {tmp_path}/out"
    monkeypatch.setattr(sys, "argv", ["benchmarks", *options.split()])
    with pytest.raises(SystemExit, match="a result was wrong"):
        importlib.import_module("benchmarks.__main__").main()
    cases = list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines()[1:]))
    assert [(case["wrong"], culprit in case["seconds"]) for case in cases] == [
        ([culprit], False)
    ] * 2
    assert "no wrong results" not in capsys.readouterr().out


@pytest.mark.slow
def test_public_sources_become_graph_files(tmp_path):
    (tmp_path / "ogbl_ddi/raw").mkdir(parents=True)
    (tmp_path / "ogbl_ddi/raw/edge.csv.gz").write_bytes(gzip.compress(b"2,0\n1,1\n0,2\n0,1\n"))
    assert "cora: left out" in benchmark("graph-files", tmp_path, tmp_path)
    with np.load(tmp_path / "ogbl_ddi.npz") as file:
        assert file["edge_index"].tolist() == [[0, 0, 1, 2], [1, 2, 0, 0]]
        assert file["shape"].tolist() == [3, 3]
