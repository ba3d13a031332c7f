import re

import pytest
from support import REPOSITORY, run_python


@pytest.mark.slow
def test_the_plain_gcn_learns():
    accuracy = run_python((REPOSITORY / "examples/gcn.py").read_text()).split()[-1]
    assert float(accuracy) > 0.8


@pytest.mark.slow
def test_the_potential_learns_forces():
    error = run_python((REPOSITORY / "examples/potential.py").read_text()).split()[-1]
    assert float(error) < 0.1


@pytest.mark.slow
def test_the_layer_written_by_hand_learns():
    pytest.importorskip("torch_geometric")
    source = (REPOSITORY / "examples/own_layer.py").read_text()
    assert "fastsparse" not in source
    arguments = "import sys; sys.argv[1:] = ['--nodes', '800', '--epochs', '20']\n"
    printed = run_python(arguments + source)
    pattern = r"\d+ ms an epoch, peak memory ([\d.]+) GB, test accuracy ([\d.]+)"
    gigabytes, accuracy = map(float, re.fullmatch(pattern, printed).groups())
    assert 0.1 < gigabytes < 10
    assert accuracy > 0.8
