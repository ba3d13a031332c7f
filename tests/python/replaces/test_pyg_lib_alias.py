"""What PyG takes from pyg-lib."""

import pytest
import torch
from support import run_python, script

import fastsparse
import pyg_lib

pyg = pytest.importorskip("torch_geometric")
pytestmark = pytest.mark.skipif(
    pyg_lib.ops.spline_basis is not fastsparse.spline_basis,
    reason="the original pyg-lib is installed",
)
needs_pyg_2_8 = pytest.mark.skipif(
    not hasattr(pyg.typing, "WITH_KNN"), reason="an older PyG takes this from torch_cluster"
)
T = torch.tensor


def test_pyg_finds_nothing_that_changes_a_layers_result():
    for flag in "PYG_LIB", "METIS", "EDGE_TIME_NEIGHBOR_SAMPLE", "WEIGHTED_NEIGHBOR_SAMPLE":
        assert getattr(pyg.typing, f"WITH_{flag}")
    for flag in "SEGMM", "GMM", "SOFTMAX", "INDEX_SORT":
        assert not getattr(pyg.typing, f"WITH_{flag}")


@pytest.mark.slow
def test_an_original_comes_first(tmp_path):
    (tmp_path / "pyg_lib").mkdir()
    (tmp_path / "pyg_lib/__init__.py").write_text("origin = 'original'")
    code = "import pyg_lib, torch; print(pyg_lib.origin, hasattr(torch.ops.pyg, 'knn'))"
    assert run_python(code, path=[tmp_path]) == "original False"


@needs_pyg_2_8
def test_point_operators_take_strides_int32_and_a_missing_last_example():
    x, batch = torch.rand(12, 5)[:, :3], T([0] * 5 + [1] * 4 + [2] * 3, dtype=torch.int32)
    for name, arguments in [
        ("knn", (x, x[:9], 3, batch, batch[:9])),
        ("knn", (x[:9], x, 3, batch[:9], batch)),
        ("knn_graph", (x, 3, batch)),
        ("radius", (x, x[:9], 0.6, batch, batch[:9])),
        ("radius_graph", (x, 0.6, batch)),
        ("nearest", (x[:9], x, batch[:9], batch)),
        ("fps", (x, batch, 0.5, False)),
    ]:
        assert torch.equal(getattr(pyg.nn, name)(*arguments), getattr(fastsparse, name)(*arguments))


def test_searches_script_and_compile():
    x = torch.rand(9, 3)
    assert torch.equal(script(pyg_lib.ops.knn)(x, x, 3), fastsparse.knn(x, x, 3))
    search = torch.compile(pyg_lib.ops.radius, fullgraph=True, backend="aot_eager")
    assert torch.equal(search(x, x, 0.5), fastsparse.radius(x, x, 0.5))


@needs_pyg_2_8
def test_spline_conv_equals_ours():
    layer = pyg.nn.SplineConv(3, 4, dim=2, kernel_size=3)
    x, edge_index, pseudo = torch.randn(6, 3), torch.randint(6, (2, 20)), torch.rand(20, 2)
    spline = layer.weight, layer.kernel_size, layer.is_open_spline, 1, True
    expected = fastsparse.spline_conv(x, edge_index.flip(0), pseudo, *spline, layer.lin.weight.T)
    torch.testing.assert_close(layer(x, edge_index, pseudo), expected)


@needs_pyg_2_8
def test_node2vec_walks_are_biased():
    ring = pyg.utils.to_undirected(torch.stack([torch.arange(9), (torch.arange(9) + 1) % 9]))
    walks = pyg.nn.Node2Vec(ring, 2, 3, 3, p=1e9).pos_sample(torch.arange(9).repeat(20))
    assert (walks[:, 0] != walks[:, 2]).all()


@pytest.mark.parametrize("num_workers", [0, 1])
def test_a_temporal_loader_sees_no_future(num_workers):
    data = pyg.data.HeteroData()
    data["user"].num_nodes, data["item"].num_nodes, data["unused"].num_nodes = 20, 30, 2
    for key in ("user", "buys", "item"), ("item", "sold", "user"):
        data[key].edge_index, data[key].time = torch.randint(20, (2, 200)), torch.randperm(200)
    options = {"input_time": torch.arange(20) * 10, "time_attr": "time", "batch_size": 20}
    loader = pyg.loader.NeighborLoader(data, [3, 2], "user", num_workers=num_workers, **options)
    (batch,) = loader
    for (_, _, target), edges in batch.edge_items():
        assert len(edges.time) == sum(edges.num_sampled_edges) > 0
        assert (edges.time <= 10 * batch[target].batch[edges.edge_index[1]]).all()


def test_a_weighted_loader_avoids_weightless_edges():
    edge_index = torch.stack([torch.arange(1, 11), torch.zeros(10).long()])
    data = pyg.data.Data(edge_index=edge_index, weight=edge_index[0] % 2, num_nodes=11)
    (batch,) = pyg.loader.NeighborLoader(data, [5], T([0]), weight_attr="weight")
    assert sorted(batch.n_id.tolist()) == [0, 1, 3, 5, 7, 9]


def test_metis():
    pytest.importorskip("pymetis")
    rowptr, col = T([0, 1, 2, 3, 4]), T([2, 3, 0, 1])
    assert pyg_lib.partition.metis(rowptr, col, 2).tolist() in ([0, 1, 0, 1], [1, 0, 1, 0])
