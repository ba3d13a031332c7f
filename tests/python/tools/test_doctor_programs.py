"""`fastsparse-doctor --thorough`, in this process."""

import pytest
import torch
from pretend_gpu import pretend_gpu

import fastsparse
from fastsparse_doctor import thorough
from fastsparse_doctor.programs import PROGRAMS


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
