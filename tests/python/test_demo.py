import re
import sys

import numpy as np
import pytest

from fastsparse.__main__ import main
from fastsparse._demo import datasets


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
