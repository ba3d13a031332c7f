"""Every call that works on the originals gives the same here, or the docs say why not."""

import os
import pickle
import subprocess
from pathlib import Path

import differences
import outcomes
import pytest

from _fastsparse_aliases import serve_optional

pytestmark = pytest.mark.filterwarnings("ignore")
PAGE = Path(__file__).parents[2] / "docs/migration.md"
EXPLANATIONS = {
    "torch_scatter": differences.of_scatters,
    "torch_sparse": differences.of_scatters,
    "torch_cluster": differences.of_points,
    "torch_spline_conv": differences.of_points,
    "pyg_lib": differences.of_pyg_lib,
}


@pytest.fixture(scope="module")
def peer_python():
    if not os.environ.get("PEER_PYTHON"):
        pytest.skip("PEER_PYTHON names no interpreter that has the originals")
    serve_optional("torch_cluster")
    serve_optional("torch_spline_conv")
    return os.environ["PEER_PYTHON"]


@pytest.mark.parametrize("group", outcomes.GROUPS)
def test_every_difference_is_documented(group, peer_python, tmp_path):
    path = tmp_path / "outcomes.pickle"
    command = [peer_python, outcomes.__file__, group, path]
    subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": ""})
    theirs = pickle.loads(path.read_bytes())
    docs = PAGE.read_text(encoding="utf-8")
    explain = EXPLANATIONS[outcomes.GROUPS[group][0]]
    unexplained, compared = [], 0
    for (function, name, args, kwargs), expected in zip(outcomes.calls(group), theirs, strict=True):
        if isinstance(expected, str):
            continue
        compared += 1
        actual = outcomes.outcome(function, args, kwargs)
        if not differences.same(expected, actual):
            row = explain(name, args, kwargs, expected, actual)
            if row is None or row not in docs:
                unexplained.append((name, row, args, kwargs, expected, actual))
    assert compared > len(theirs) / 3
    assert unexplained == []
