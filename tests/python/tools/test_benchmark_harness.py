"""The benchmark runs, reports a missing peer as missing, and refuses a wrong result."""

import argparse
import dataclasses
import gzip
import importlib
import json
import os
import subprocess
import sys
from unittest import mock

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


def run_here(monkeypatch, command):
    monkeypatch.setattr(sys, "argv", ["benchmarks", *command.split()])
    importlib.import_module("benchmarks.__main__").main()


def kept(folder):
    lines = (line for path in folder.glob("*.jsonl") for line in path.read_text().splitlines())
    return list(map(json.loads, lines))


@pytest.mark.slow
def test_every_operation_on_a_folder_of_graphs(tmp_path):
    edge_index = np.random.default_rng(0).integers(40, size=(2, 300))
    np.savez(
        tmp_path / "square.npz",
        edge_index=np.hstack([edge_index, edge_index[::-1]]),
        shape=[40, 40],
    )
    options = ["--graphs", tmp_path, "--widths", "3", "--scale", "0.003", "--rounds", "1"]
    text = benchmark("operators", *options, "--output", tmp_path)
    assert "missing: " in text
    assert "no failures" in text
    timed = {case["name"] for case in kept(tmp_path) if case["seconds"]}
    assert {"forward", "pooling", "set_diag", "batched_index", "tiny_calls", "knn", "hgt"} <= timed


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
    options = f"operators forward --graphs small --widths 3 4 --rounds 1 --output {tmp_path}"
    with pytest.raises(SystemExit, match="a result was wrong"):
        run_here(monkeypatch, options)
    cases = kept(tmp_path)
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

    monkeypatch.setattr("benchmarks.studies.steps.median_seconds", half_as_fast)

    def run(options):
        files = f"--graphs {tmp_path}/tiny.npz --output {tmp_path}"
        run_here(monkeypatch, f"pyg-layers {files} {options}")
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
    assert "no failures" in printed
    assert printed.count(": 0.50x PyTorch") == len(layer_study.LAYERS)


def test_a_run_of_layers_is_resumed(run_layers, tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise RuntimeError("no compiler")

    monkeypatch.setattr(torch, "compile", refuse)
    printed = run_layers("--layers Gated")
    assert "Gated on tiny at width 64: torch.compile: RuntimeError: no compiler" in printed
    assert "Gated on tiny at width 64: 0.50x PyTorch" in printed
    run_layers("--layers Gated LightGCN --resume")
    assert [case["name"] for case in kept(tmp_path)] == ["Gated", "LightGCN"]


def test_widths_and_cut_graphs_are_cases_of_their_own(run_layers, tmp_path):
    options = "--layers MeshGraphNet --no-compile --onednn --resume"
    assert "no failures" in run_layers(f"{options} --widths 8 16")
    run_layers(f"{options} --widths 8 --max-edges 100")
    cases = kept(tmp_path)
    keys = [(case["subject"], case["width"]) for case in cases]
    assert keys == [("tiny", 8), ("tiny", 16), ("tiny:100", 8)]
    narrow, wide, cut = (case["peak_bytes"]["PyTorch"] for case in cases)
    assert cut < narrow < wide
    assert all("oneDNN" in case["seconds"] for case in cases)


def test_a_layer_with_a_wrong_result_is_refused(layer_study, run_layers, tmp_path, monkeypatch):
    answers = iter([1.0, 1.01, 1.0])  # PyTorch goes first
    honest = layer_study.LAYERS["LightGCN"]
    planted = honest._replace(output=lambda _, out: out * next(answers))
    monkeypatch.setitem(layer_study.LAYERS, "LightGCN", planted)
    with pytest.raises(SystemExit, match=r"was wrong.*LightGCN on tiny"):
        run_layers("--no-compile --layers LightGCN")
    (case,) = kept(tmp_path)
    assert case["wrong"] == ["fastsparse"]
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
def run_forces(force_study, tmp_path, monkeypatch, capsys):
    """Runs the study on a tiny system, and returns what it printed."""

    def twice_as_fast(steps, *_):
        return {contender: 1.0 if contender == "fastsparse" else 2.0 for contender in steps}

    monkeypatch.setattr("benchmarks.studies.steps.median_seconds", twice_as_fast)

    def run(options):
        run_here(monkeypatch, f"forces --atoms 40 --widths 8 --output {tmp_path} {options}")
        return capsys.readouterr().out

    return run


@pytest.mark.slow
def test_every_potential_runs_and_agrees(force_study, run_forces, tmp_path):
    printed = run_forces("--models " + " ".join(force_study.POTENTIALS))
    assert [case["name"] for case in kept(tmp_path)] == list(force_study.POTENTIALS)
    assert printed.partition("geometric mean")[2].split()[:2] == ["2.00x", "2.00x"]
    assert "no failures" in printed


def test_a_potential_with_wrong_forces_is_refused(force_study, run_forces, tmp_path, monkeypatch):
    class Leaky(torch.nn.Linear):
        def forward(self, z, pos, edge_index, batch):
            return super().forward(pos + 0.01 * pos.detach()).square().sum(0)

    monkeypatch.setitem(force_study.POTENTIALS, "EGNN", lambda _: Leaky(3, 1))
    with pytest.raises(SystemExit, match="a result was wrong"):
        run_forces("--models EGNN")
    (case,) = kept(tmp_path)
    assert case["figures"]["error"] == pytest.approx(0.01, rel=0.02)
    assert not case["seconds"]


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
def test_unfused_systems_that_fit_a_cap_are_equally_large(run_forces, tmp_path):
    run_forces("--models EGNN --atoms 15 --cap 0.005")
    assert 0.9 < kept(tmp_path)[0]["figures"]["larger"] < 1.1


# A module that is None cannot be imported.
_WITHOUT_PYG = """
import runpy, sys
sys.modules["torch_geometric"] = None
runpy.run_module("benchmarks", run_name="__main__")
"""


@pytest.mark.slow
def test_the_headline_names_what_it_leaves_out_and_still_fuses(tmp_path):
    options = "--scale 0.1 --widths 64 --rounds 1 --threads 1 --graphs small --models GCN Gated"
    done = subprocess.run(
        [sys.executable, "-c", _WITHOUT_PYG, "headline", *options.split(), "--output", tmp_path],
        capture_output=True,
        text=True,
        cwd=REPOSITORY,
        env=os.environ | {"CXX": "false", "TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "cache")},
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "left out: GCN, as PyG is not installed" in done.stdout
    assert "left out: torch.compile, which fails here" in done.stdout
    *products, gated = kept(tmp_path)
    assert [case["name"] for case in products] == ["forward", "forward_backward"]
    assert gated["seconds"].keys() == {"PyTorch", "fastsparse"}
    assert gated["peak_bytes"]["PyTorch"] > 3 * gated["peak_bytes"]["fastsparse"]


def test_every_model_of_the_headline_runs_and_agrees(run_layers, tmp_path, monkeypatch):
    options = "--scale 0.005 --widths 8 --no-products --no-compile"
    run_here(monkeypatch, f"headline {options} --output {tmp_path}")
    programs = importlib.import_module("benchmarks.studies.headline").PROGRAMS
    assert [case["name"] for case in kept(tmp_path) if len(case["seconds"]) == 2] == list(programs)


def test_a_model_with_a_wrong_gradient_is_refused(run_layers, tmp_path, monkeypatch):
    headline = importlib.import_module("benchmarks.studies.headline")
    current = mock.Mock()
    monkeypatch.setattr(headline.steps, "switch_to", current)

    class Leaky(torch.nn.Linear):
        def forward(self, x, edge_index):
            out = super().forward(x)
            leak = 0.01 if current.call_args.args == ("fastsparse",) else 0
            return out + leak * (out - out.detach())

    monkeypatch.setitem(headline.PROGRAMS, "GCN", headline.Program(lambda w: Leaky(w, w)))
    options = "--models GCN --widths 8 --no-products --no-compile"
    with pytest.raises(SystemExit, match="a result was wrong"):
        run_here(monkeypatch, f"headline {options} --output {tmp_path}")
    assert kept(tmp_path)[0]["wrong"] == ["fastsparse"]


def test_a_run_that_ends_early_keeps_what_it_has(tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(REPOSITORY)
    results = importlib.import_module("benchmarks.harness.results")

    def raising(error):
        return mock.Mock(side_effect=error)

    cases = {
        "broken": raising(MemoryError("no room")),
        "sound": lambda: results.Result("sound", "small", 1),
        "interrupted": raising(KeyboardInterrupt),
        "last": raising(AssertionError),
    }
    options = argparse.Namespace(output=tmp_path, minutes=1, threads=1)
    outcome = results.record("study", cases, options)
    assert [(case.name, case.is_fault) for case in outcome] == [("broken", True), ("sound", False)]
    assert "2 cases, from interrupted" in capsys.readouterr().out
    options.minutes = 0
    assert results.record("study", cases, options) == []
    assert results.read(tmp_path) == outcome[1:]


def test_a_peer_on_a_gpu_is_timed_until_the_device_has_finished(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY)
    peer = importlib.import_module("benchmarks.harness.peer")
    event = mock.Mock(**{"elapsed_time.return_value": 250.0})
    monkeypatch.setattr(torch.cuda, "Event", lambda **_: event)
    monkeypatch.setattr(peer, "_prepared", None)
    peer.hold(lambda: None, torch.device("cuda"))
    assert peer._time_prepared(0.02) == [0.25]
    event.synchronize.assert_called()


def test_a_missing_gpu_is_named(monkeypatch, capsys):
    monkeypatch.syspath_prepend(REPOSITORY)
    with pytest.raises(SystemExit):
        run_here(monkeypatch, "headline --device cuda:99")
    assert "there is no cuda:99" in capsys.readouterr().err
