import re
import sys

import numpy as np
import pytest

from fastsparse.__main__ import main
from fastsparse._cli.demo import datasets


def run_demo(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["fastsparse", "demo", *map(str, arguments)])
    main()


def test_the_demo_learns_a_saved_graph(tmp_path, monkeypatch, capsys):
    dataset = datasets.generate(size=2400, num_classes=2)
    rowptr, col, value = dataset.features.csr()
    arrays = {"x_indptr": rowptr, "x_indices": col, "x_data": value, "y": dataset.labels}
    arrays |= {name: part for name, part in dataset._asdict().items() if name.endswith("mask")}
    edge_index = np.stack(dataset.adj.coo()[:2])
    np.savez(
        tmp_path / "graph.npz", edge_index=edge_index, x_shape=dataset.features.sizes(), **arrays
    )
    run_demo(monkeypatch, "--data", tmp_path / "graph.npz", "--seeds", 2, "--epochs", 100)
    output = capsys.readouterr().out
    assert float(re.search(r"over 2 seeds: ([\d.]+)%", output)[1]) > 75
    assert "with torch.sparse.mm" in output


@pytest.mark.parametrize(
    ("name", "reason"),
    [("absent", "no such file"), ("text", "not an .npz"), ("bare.npz", "lacks the arrays")],
)
def test_an_unusable_file_is_explained(name, reason, tmp_path, monkeypatch, capsys):
    (tmp_path / "text").write_text("0 1\n")
    np.savez(tmp_path / "bare.npz", edge_index=np.zeros((2, 0)))
    with pytest.raises(SystemExit):
        run_demo(monkeypatch, "--data", tmp_path / name)
    assert reason in capsys.readouterr().err


def small_graph(tmp_path, **changes):
    arrays = {
        "edge_index": np.array([[0, 1, 2], [1, 2, 3]]),
        "x_indptr": np.arange(5),
        "x_indices": np.array([0, 1, 0, 1]),
        "x_data": np.ones(4),
        "x_shape": np.array([4, 2]),
        "y": np.array([0, 1, 0, 1]),
        "train_mask": np.array([True, True, False, False]),
        "val_mask": np.zeros(4, dtype=bool),
        "test_mask": np.array([False, False, True, True]),
    }
    np.savez(path := tmp_path / "graph.npz", **arrays | changes)
    return path


@pytest.mark.parametrize("dtype", ["u1", "i2", "u4", "u8", ">i4"])
def test_arrays_as_people_save_them(dtype, tmp_path):
    edges, labels = np.array([[2, 0], [3, 1]], dtype=dtype), np.array([[7], [-1], [3], [7]])
    masks = {
        "train_mask": np.array([0, 1]),
        "val_mask": [],
        "test_mask": np.array([0, 0, 1, 1], dtype=dtype),
    }
    dataset = datasets.load(small_graph(tmp_path, edge_index=edges, y=labels, **masks))
    assert dataset.adj.to_dense().nonzero().tolist() == [[0, 1], [2, 3]]
    assert dataset.labels.tolist() == [1, -1, 0, 1]
    assert dataset.train_mask.tolist() == [True, False, False, False]
    assert dataset.test_mask.tolist() == [False, False, True, True]


@pytest.mark.parametrize(
    ("name", "array"),
    [
        ("edge_index", np.zeros((2, 3))),
        ("edge_index", np.zeros((3, 2), dtype=int)),
        ("edge_index", np.array([[0], [4]])),
        ("x_shape", np.array([4])),
        ("x_indices", np.array([0, 1, 0, 2])),
        ("x_data", np.array([1, 1, 1, np.nan])),
        ("y", np.eye(4)),
        ("y", np.array(list("abab"))),
        ("y", np.full(4, 0.5)),
        ("train_mask", np.ones(3, dtype=bool)),
        ("train_mask", np.zeros(4, dtype=bool)),
        ("test_mask", np.array([9])),
    ],
)
def test_a_bad_array_is_named_in_one_line(name, array, tmp_path, monkeypatch, capsys):
    with pytest.raises(SystemExit, match="2"):
        run_demo(monkeypatch, "--data", small_graph(tmp_path, **{name: array}))
    (line,) = capsys.readouterr().err.splitlines()
    assert re.search(rf"npz: .*\b{name}\b", line)


@pytest.mark.parametrize("device", ["gpu", "cuda:99", "meta"])
def test_a_bad_device_is_named_in_one_line(device, monkeypatch, capsys):
    with pytest.raises(SystemExit, match="2"):
        run_demo(monkeypatch, "--device", device)
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith(f"cannot use --device {device}: ")
