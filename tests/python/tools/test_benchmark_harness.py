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


def test_the_peak_is_the_most_that_a_call_holds_at_once(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY)
    memory = importlib.import_module("benchmarks.harness.memory")
    held = torch.empty(5000)

    def call():
        torch.empty(300)
        return [torch.empty(100), torch.empty(250), held][0]

    assert memory.with_peak_bytes(call)[1] == 4 * 350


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
    assert "loss, PyG: Gated on tiny at 64 features, 0.50x" in printed
    run_layers(f"--layers Gated LightGCN --results {path}")
    lines = path.read_text().splitlines()
    assert [json.loads(line)["layer"] for line in lines] == ["Gated", "LightGCN"]

    # As on a second graph: speed-ups of 0.5 and 8 have a geometric mean of 2.
    seconds = {"PyG": 8, "compiled": 3, "fastsparse": 1}
    second = json.loads(lines[0]) | {"graph": "other", "seconds": seconds}
    path.write_text(f"{lines[0]}\n{json.dumps(second)}\n")
    assert "| `Gated` | 2.0 | 0.50 | 3.0 |" in run_layers(f"--markdown {path}")


def test_widths_and_cut_graphs_are_cases_of_their_own(run_layers, tmp_path):
    path = tmp_path / "layers.jsonl"
    options = f"--layers MeshGraphNet --no-compile --onednn --results {path}"
    assert "missing" not in run_layers(f"{options} --widths 8 16")
    run_layers(f"{options} --widths 8 --max-edges 100")
    cases = list(map(json.loads, path.read_text().splitlines()))
    keys = [(case["graph"], case["width"]) for case in cases]
    assert keys == [("tiny", 8), ("tiny", 16), ("tiny:100", 8)]
    narrow, wide, cut = (case["peak_bytes"]["PyG"] for case in cases)
    assert cut < narrow < wide
    table = run_layers(f"--markdown {path}")
    assert "| On its worst graph | Over PyG on oneDNN | PyG's peak memory over ours |" in table
    assert "| `MeshGraphNet`, 16 features | 0.50 | 0.50 | 0.50 |" in table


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


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
def test_the_peer_runs_second_derivatives_on_onednn(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY)
    onednn = importlib.import_module("benchmarks.peers.onednn")
    monkeypatch.setattr(onednn, "_wins_trial", lambda *_: True)
    torch.manual_seed(0)
    linear, x = torch.nn.Linear(5, 3), torch.randn(7, 5, requires_grad=True)

    def gradients_and_calls():
        with torch.profiler.profile() as profile:
            (slope,) = torch.autograd.grad(linear(x).tanh().sum(), x, create_graph=True)
            gradients = torch.autograd.grad(slope.square().sum(), [x, *linear.parameters()])
        return gradients, [event.name for event in profile.events()]

    with onednn.products():
        actual, calls = gradients_and_calls()
    expected, usual = gradients_and_calls()
    torch.testing.assert_close(actual, expected)
    products = usual.count("aten::mm") + usual.count("aten::addmm")
    assert calls.count("mkldnn::_linear_pointwise") == products == 6
    assert "mkldnn::_linear_pointwise" not in usual


@pytest.fixture
def force_study(layer_study):
    return importlib.import_module("benchmarks.studies.forces")


@pytest.fixture
def run_forces(force_study, monkeypatch, capsys):
    """Runs the study on a tiny system, and returns what it printed."""

    def twice_as_fast(steps, *_):
        return {contender: 1.0 if contender == "fastsparse" else 2.0 for contender in steps}

    monkeypatch.setattr("benchmarks.studies.pyg.median_seconds", twice_as_fast)

    def run(options):
        monkeypatch.setattr(
            sys, "argv", f"benchmarks forces --atoms 40 --widths 8 {options}".split()
        )
        importlib.import_module("benchmarks.__main__").main()
        return capsys.readouterr().out

    return run


@pytest.mark.slow
def test_every_potential_runs_and_agrees(force_study, run_forces):
    printed = run_forces("--models " + " ".join(force_study.POTENTIALS))
    assert printed.count("8 features") == len(force_study.POTENTIALS)
    assert "eager  2.00x" in printed.partition("geometric mean")[2]


def test_a_potential_with_wrong_forces_is_refused(force_study, run_forces, monkeypatch):
    class Leaky(torch.nn.Linear):
        def forward(self, z, pos, edge_index, batch):
            return super().forward(pos + 0.01 * pos.detach()).square().sum(0)

    monkeypatch.setitem(force_study.POTENTIALS, "EGNN", lambda _: Leaky(3, 1))
    with pytest.raises(SystemExit, match=r"forces are 1\.0e-02 off a finite difference"):
        run_forces("--models EGNN")


@pytest.mark.parametrize("start", [10, 5000])
@pytest.mark.parametrize(
    ("peak_of", "largest"),
    [
        (lambda size: 10 * size, 1000),
        (lambda size: 2000 + 10 * size, 800),
        (lambda size: size if size <= 300 else 100 * size, 300),
        (lambda size: 20_000 + size, 0),
    ],
)
def test_the_search_finds_the_largest_size_that_fits(force_study, peak_of, largest, start):
    assert 0.93 * largest <= force_study.largest_that_fits(peak_of, 10_000, start) <= largest


@pytest.mark.slow
def test_unfused_systems_that_fit_a_cap_are_equally_large(run_forces):
    printed = run_forces("--models EGNN --atoms 15 --cap 0.005")
    assert 0.9 < float(printed.partition("larger")[2].partition("x")[0]) < 1.1
