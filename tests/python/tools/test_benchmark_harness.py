"""The benchmark runs, reports a missing peer as missing, and refuses a wrong result."""

import dataclasses
import gzip
import importlib
import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from support import REPOSITORY

import fastsparse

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


@pytest.fixture
def layer_study(monkeypatch):
    pytest.importorskip("torch_geometric")
    monkeypatch.syspath_prepend(REPOSITORY)
    yield importlib.import_module("benchmarks.studies.pyg_layers")
    fastsparse.accelerate_pyg(False)


@pytest.fixture
def run_layers(layer_study, tmp_path, monkeypatch, capsys):
    """Runs the study on a tiny graph, and returns what it printed."""
    edge_index = np.random.default_rng(0).integers(20, size=(2, 200))
    np.savez(tmp_path / "tiny.npz", edge_index=edge_index, shape=[20, 20])

    def half_as_fast(steps, *_):
        return {contender: 1.0 if "fastsparse" in contender else 0.5 for contender in steps}

    monkeypatch.setattr("benchmarks.studies.pyg.median_seconds", half_as_fast)

    def run(options):
        command = f"benchmarks pyg-layers --graphs {tmp_path}/tiny.npz {options}"
        monkeypatch.setattr(sys, "argv", command.split())
        importlib.import_module("benchmarks.__main__").main()
        return capsys.readouterr().out

    return run


def test_the_study_of_layers_has_every_layer_of_pyg(layer_study):
    from torch_geometric.nn import conv

    classes = {getattr(conv, name) for name in conv.__all__}
    layers = {each for each in classes if issubclass(each, conv.MessagePassing)}
    measured = {type(layer.make(64)) for layer in layer_study.LAYERS.values()}
    assert layers - measured == {conv.MessagePassing, conv.FusedGATConv}  # which needs a GPU


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:We do not recommend using the non-optimized CPU version")
def test_every_layer_runs_and_agrees(layer_study, run_layers):
    printed = run_layers("--no-compile")
    assert "missing" not in printed
    assert printed.count("loss, PyG") == len(layer_study.LAYERS)


def test_a_run_of_layers_is_resumed_and_tabulated(run_layers, tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise RuntimeError("no compiler")

    monkeypatch.setattr(torch, "compile", refuse)
    path = tmp_path / "layers.jsonl"
    printed = run_layers(f"--layers Gated --results {path}")
    assert "missing: compiled: RuntimeError: no compiler" in printed
    assert "loss, PyG: Gated on tiny, 0.50x" in printed
    run_layers(f"--layers Gated LightGCN --results {path}")
    lines = path.read_text().splitlines()
    assert [json.loads(line)["layer"] for line in lines] == ["Gated", "LightGCN"]

    # As on a second graph: speed-ups of 0.5 and 8 have a geometric mean of 2.
    seconds = {"PyG": 8, "compiled": 3, "fastsparse": 1}
    second = json.loads(lines[0]) | {"graph": "other", "seconds": seconds}
    path.write_text(f"{lines[0]}\n{json.dumps(second)}\n")
    assert "| `Gated` | 2.0 | 0.50 | 3.0 |" in run_layers(f"--markdown {path}")


def test_a_layer_with_a_wrong_result_is_refused(layer_study, run_layers, tmp_path, monkeypatch):
    answers = iter([1.0, 1.01, 1.0])  # PyG goes first
    honest = layer_study.LAYERS["LightGCN"]
    planted = honest._replace(output=lambda _, out: out * next(answers))
    monkeypatch.setitem(layer_study.LAYERS, "LightGCN", planted)
    with pytest.raises(SystemExit, match="was wrong for LightGCN on tiny"):
        run_layers(f"--no-compile --layers LightGCN --results {tmp_path}/layers.jsonl")
    case = json.loads((tmp_path / "layers.jsonl").read_text())
    assert case["missing"] == {"fastsparse": "the results disagree"}
    assert "fastsparse" not in case["seconds"]
