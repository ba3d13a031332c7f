"""`fastsparse-doctor --thorough`, in this process."""

import json

import pytest
import torch
from fuse_support import no_thresholds
from pretend_gpu import pretend_gpu

import fastsparse
import fastsparse._fuse.layer_call  # which reads the attributes that `pretend` replaces
from fastsparse._fuse import sizes
from fastsparse_doctor import fusion, thorough
from fastsparse_doctor.child import Outcome
from fastsparse_doctor.diagnose import diagnose_layers
from fastsparse_doctor.programs import PROGRAMS
from fastsparse_doctor.report import Report, render


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_sound_install_agrees_on_the_branches_of_either_device(name, monkeypatch):
    assert list(thorough.disagreements(name, "cpu")) == []
    results = thorough._results

    def as_on_a_gpu(program, device, dtype):
        if device == "cpu":
            return results(program, device, dtype)
        with pretend_gpu():
            return results(program, "cpu", dtype)

    monkeypatch.setattr(thorough, "_results", as_on_a_gpu)
    assert list(thorough.disagreements(name, "cuda:0")) == []


def test_every_miss_is_named(monkeypatch):
    gather = fastsparse.gather_coo

    def faulty(src, index):
        if src.dtype == torch.float16:
            raise RuntimeError("no kernel image\nand advice")
        out = gather(src, index)
        # Right in value, and wrong in its gradient.
        return 2 * out - out.detach() if src.dtype == torch.float32 else out

    monkeypatch.setattr(fastsparse, "gather_coo", faulty)
    with pytest.raises(ArithmeticError) as caught:
        thorough.compare_with_cpu("cpu")
    assert str(caught.value).splitlines() == [
        "segments in torch.float32 differs from the CPU's result in float64",
        "segments in torch.float16 raises RuntimeError: no kernel image",
    ]


def test_another_device_is_current(monkeypatch):
    made_current = []
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setattr(torch.cuda, "set_device", made_current.append)
    monkeypatch.setattr(thorough, "PROGRAMS", {})
    for device in "cuda:0", "cuda:2":
        thorough.compare_with_cpu(device)
    assert made_current == [1, 0]


@pytest.fixture
def few_edges(monkeypatch):
    monkeypatch.setitem(fusion.EDGES, "cpu", 320)


@pytest.mark.parametrize("name", fusion.LAYERS)
def test_each_layer_is_fused_on_the_branches_of_a_gpu(name, few_edges, pretend):
    with no_thresholds():
        assert fusion.compare_layer(name, "cpu")["problem"] is None


def test_the_layers_are_large_enough_for_a_gpu_to_fuse():
    edges = fusion.EDGES["cuda"]
    assert sizes.repays_sorting(edges, edges // fusion.DEGREE, fusion.WIDTH, on_gpu=True)
    assert edges >= sizes.LEAST_WATCHED_LENGTH_ON_A_GPU


def test_a_layer_that_was_not_fused_is_a_problem(few_edges):
    finding = diagnose_layers("cpu", Outcome([fusion.compare_layer("sum", "cpu")]))
    assert finding.cause.startswith('The layer "sum" was not fused in every call')
    assert "11 not fused: too small to gain" in finding.cause


@pytest.mark.parametrize(("factor", "shown"), [(1.01, "1e-02"), (torch.nan, "NaN")])
def test_a_wrong_gradient_of_a_fused_layer_is_a_problem(factor, shown, few_edges, monkeypatch):
    class Faulty(fusion.Sum):
        def forward(self, x, edge_index):
            out = super().forward(x, edge_index)
            if type(self).__call__ is not torch.nn.Module.__call__:
                out.register_hook(lambda grad: grad * factor)
            return out

    monkeypatch.setitem(fusion.LAYERS, "sum", Faulty)
    with no_thresholds():
        rows = json.loads(json.dumps([fusion.compare_layer("sum", "cpu")], allow_nan=False))
    assert "differs from the unfused one" in diagnose_layers("cpu", Outcome(rows)).cause
    text = render(Report({"version": "", "executable": ""}, layers={"cpu": rows}))
    assert f"{shown}\n" in text


def test_a_full_gpu_is_not_blamed_on_the_install():
    outcome = Outcome(errors=["OutOfMemoryError: CUDA out of memory."])
    assert diagnose_layers("cuda:0", outcome).fix.startswith("free 3 GB on cuda:0")
