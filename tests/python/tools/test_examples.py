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
