"""Every call that works on the originals gives the same here, or is in docs/migration.md."""

import os
import pickle
import subprocess
from pathlib import Path

import calls
import numpy as np
import pytest
import torch

import fastsparse

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    python = os.environ.get("PEER_PYTHON")
    if not python:
        pytest.skip("PEER_PYTHON names no interpreter that has the originals")
    path = tmp_path_factory.mktemp("originals") / "outcomes.pickle"
    subprocess.run([python, calls.__file__, path], check=True, env=os.environ | {"PYTHONPATH": ""})
    return pickle.loads(Path(path).read_bytes())


def same(expected, actual, where=True):
    if isinstance(expected, list):
        return isinstance(actual, list) and all(map(same, expected, actual, [where, where]))
    if not (isinstance(expected, tuple) and isinstance(actual, tuple)):
        return expected is actual
    (dtype, numbers), tolerance = expected, 2e-2 if "float16" in expected[0] else 1e-5
    if dtype != actual[0] or numbers.shape != actual[1].shape:
        return False
    return np.all(np.isclose(numbers, actual[1], tolerance, tolerance, True), where=where)


def documented(name, args, kwargs, expected, actual):
    """The row of docs/migration.md that accounts for a difference, or None."""
    if not name.startswith(("scatter", "segment", "gather")):
        if isinstance(actual, str) and "but it must be [2, E]" in actual:
            return "more than two rows"
        if kwargs.get("op") == "mean" and not args[1].is_floating_point():
            as_floats = calls.outcome(fastsparse.coalesce, (args[0], args[1] / 1, 4, 4), kwargs)
            return "the mean of integer duplicates" if same(as_floats, actual) else None
        return "empty `src`" if name == "coalesce" and args[1].numel() == 0 else None
    names = ["src", "index", *["dim"] * name.startswith("scatter"), "out"]
    call = dict(zip(names, args, strict=False)) | kwargs
    src, index, out = call["src"], call["index"], call.get("out")
    dim = call.get("dim", -1 if name.startswith("scatter") else index.dim() - 1) % src.dim()
    if src.numel() == 0:
        return "empty `src`"
    if isinstance(actual, str):
        return {
            "ValueError: out ": "`out` of another shape",
            "IndexRangeError:": "too large index",
        }.get(actual[:16])
    slots = index.view([1] * dim + [-1]) if index.dim() == 1 else index
    is_repeated = src.size(dim) > 1 and (slots.dim() <= dim or slots.size(dim) == 1)
    if is_repeated and (name in ("scatter_mean", "scatter_std") or name.endswith("coo")):
        return "size 1 along"
    if out is not None and name in ("scatter_std", "scatter_logsumexp"):
        is_used = fastsparse.scatter_sum(torch.ones(src.shape), index, dim, None, out.size(dim)) > 0
        return "unused slots of `out`" if same(expected, actual, is_used.numpy()) else None
    if out is not None and name.endswith("coo"):
        if index[..., 0].any():
            return "first group is not 0"
        if isinstance(actual, list) and same(expected[0], actual[0]):
            is_from_src = actual[1][1] != src.size(dim)
            return "where `out` wins" if same(expected[1], actual[1], is_from_src) else None
    return None


def test_every_difference_is_documented(theirs):
    page = (Path(__file__).parents[2] / "docs/migration.md").read_text()
    unexplained, compared = [], 0
    for (function, name, args, kwargs), expected in zip(calls.calls(), theirs, strict=True):
        if isinstance(expected, str):
            continue
        compared += 1
        actual = calls.outcome(function, args, kwargs)
        if not same(expected, actual):
            row = documented(name, args, kwargs, expected, actual)
            if row is None or row not in page:
                unexplained.append((name, row, args, kwargs, expected, actual))
    assert compared > 9000
    assert unexplained == []
