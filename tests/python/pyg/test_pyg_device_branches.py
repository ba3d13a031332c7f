"""What PyG and its fused layers do only with CUDA tensors, against stand-ins."""

import pytest
import torch
from pretend_gpu import Stream, pretend_autocast, pretend_gpu
from pyg_support import NODES, WIDTH, acceleration, operators_run_by, outcomes, pyg, random_edges

from fastsparse._runtime.errors import IndexRangeError

pytestmark = pytest.mark.filterwarnings("ignore:.*(beta state|pyg-lib|torch.jit|invariant)")


def test_each_stream_sorts_its_own_graph_and_a_capture_sorts_at_each_call():
    layer, x, edge_index = pyg.nn.SAGEConv(WIDTH, WIDTH), torch.randn(NODES, WIDTH), random_edges()
    expected = layer(x, edge_index)

    def sorts():
        names = operators_run_by(lambda: torch.testing.assert_close(layer(x, edge_index), expected))
        return any("sort_entries" in name or name == "group_index" for name in names)

    with pretend_gpu() as gpu, acceleration():
        assert [sorts(), sorts()] == [True, False]
        with gpu.on(Stream(gpu)):
            assert [sorts(), sorts()] == [True, False]
        with gpu.capturing():
            assert [sorts(), sorts()] == [True, True]
        assert not sorts()
        assert outcomes() == {"fused"}


@pytest.mark.parametrize("name", ["GATConv", "GATv2Conv", "TransformerConv"])
def test_fused_attention_has_the_dtype_of_pygs_under_autocast(name):
    layer = getattr(pyg.nn, name)(WIDTH, WIDTH, heads=2, bias=False)
    x, edge_index = torch.randn(NODES, WIDTH), random_edges()
    with pretend_gpu(), pretend_autocast():
        expected = layer(x, edge_index)
        with acceleration():
            torch.testing.assert_close(layer(x, edge_index), expected, rtol=0.05, atol=0.05)
            assert outcomes() == {"fused"}


@pytest.mark.parametrize("reduce", ["sum", "mean", "min", "max"])
def test_edge_index_sends_float32_values_and_half_features_to_the_aliases(reduce):
    edges = pyg.EdgeIndex(pyg.utils.coalesce(random_edges()), sparse_size=(NODES, NODES))
    edges = edges.sort_by("row")[0]
    weight, x = torch.randint(1, 4, (edges.size(1),)).float(), torch.randint(9, (NODES, WIDTH))
    terms = weight[:, None].double() * x[edges[1].as_tensor()]
    expected = pyg.utils.scatter(terms, edges[0].as_tensor(), 0, NODES, reduce)

    def check():
        torch.testing.assert_close(edges.matmul(x.half(), weight, reduce=reduce), expected.half())

    with pretend_gpu():
        assert f"torch_sparse::spmm_{reduce}" in operators_run_by(check)


@pytest.mark.parametrize("case", ["old_loop", "reduced_features", "relations"])
def test_a_bad_index_never_reaches_torchs_own_indexing(case):
    x, edge_index = torch.randn(6, WIDTH), torch.tensor([[0, 9, 1], [1, 9, 2]])
    calls = {
        "old_loop": lambda: pyg.nn.GCNConv(WIDTH, WIDTH, cached=True)(x, edge_index, torch.ones(3)),
        "reduced_features": lambda: pyg.utils.add_self_loops(edge_index, torch.ones(3), "mean", 6),
        "relations": lambda: pyg.nn.RGCNConv(WIDTH, WIDTH, 2)(x, edge_index, torch.zeros(3).long()),
    }
    with pretend_gpu(), acceleration(), pytest.raises(IndexRangeError):
        calls[case]()
