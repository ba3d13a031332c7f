"""PyG 2.8's searches, which make pointers of a batch before they call the operators."""

import pytest
import torch
from pyg_support import acceleration, pyg
from support import script

import fastsparse
import pyg_lib

pytestmark = pytest.mark.skipif(
    not hasattr(pyg.typing, "WITH_KNN") or pyg_lib.ops.grid_cluster is not fastsparse.grid_cluster,
    reason="PyG takes its searches from another package",
)
T, nn = torch.tensor, pyg.nn
SORTED, UNSORTED = T([0, 0, 0, 1, 1, 1]), T([0, 0, 1, 0, 1, 1])

SEARCHES = {
    "knn": lambda x, batch: nn.knn(x, x, 2, batch, SORTED),
    "knn_graph": lambda x, batch: nn.knn_graph(x, 2, batch.short()),
    "radius": lambda x, batch: nn.radius(x, x, 0.7, SORTED, batch, batch_size=3),
    "radius_graph": lambda x, batch: nn.radius_graph(x, 0.7, batch.short()),
    "an Index": lambda x, batch: nn.radius_graph(x, 0.7, pyg.Index(batch)),
    "nearest": lambda x, batch: nn.nearest(x, x, batch, batch),
    "fps": lambda x, batch: nn.fps(x, batch),
    "knn_interpolate": lambda x, batch: nn.knn_interpolate(x, x, x, batch, batch),
    "KNNGraph": lambda x, batch: (
        pyg.transforms.KNNGraph(2)(pyg.data.Data(pos=x, batch=batch)).edge_index
    ),
    "DynamicEdgeConv": lambda x, batch: nn.DynamicEdgeConv(torch.nn.Linear(6, 2), 2)(x, batch),
    "GravNetConv": lambda x, batch: nn.GravNetConv(3, 2, 2, 2, 2)(x, batch),
    "XConv": lambda x, batch: nn.XConv(3, 4, 3, 2, 4)(x, x, batch),
}


@pytest.mark.parametrize("name", SEARCHES)
def test_acceleration_refuses_an_unsorted_batch_and_keeps_other_results(name):
    def search(batch):
        torch.manual_seed(0)
        return SEARCHES[name](torch.rand(6, 3), batch)

    expected = search(SORTED)
    with acceleration():
        torch.testing.assert_close(search(SORTED), expected)
        with pytest.raises(ValueError, match=r"\[3\] is 0 after 1, but it must be sorted"):
            search(UNSORTED)


def test_acceleration_is_undone():
    originals = nn.knn_graph, nn.fps, nn.pool.index2ptr
    with acceleration():
        assert nn.knn_graph is not originals[0]
    assert (nn.knn_graph, nn.fps, nn.pool.index2ptr) == originals


def test_accelerated_searches_script_and_compile():
    x = torch.rand(6, 3)
    with acceleration():
        for function, arguments in [
            (nn.knn_graph, (x, 2, SORTED)),
            (nn.fps, (x, SORTED, 0.5, False, 2)),
            (nn.pool.index2ptr, (SORTED, 2)),
        ]:
            compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
            assert torch.equal(compiled(*arguments), function(*arguments))
            if function is not nn.fps:  # PyG's own does not script
                assert torch.equal(script(function)(*arguments), function(*arguments))


def test_acceleration_gives_k_among_equal_points_and_refuses_a_stack():
    with acceleration():
        assert nn.knn_graph(torch.zeros(6, 3), 2)[1].bincount().tolist() == [2] * 6
        with pytest.raises(ValueError, match="stack of clouds"):
            nn.fps(torch.rand(2, 6, 3))


def test_fps_gives_k_distinct_rows():
    x, batch = torch.zeros(200, 3), torch.arange(200) // 100
    for ratio in 30 / 100, 30 / T(100):
        assert batch[nn.fps(x, batch, ratio).unique()].bincount().tolist() == [30, 30]


def test_a_learned_radius_and_a_negative_cap():
    r = torch.nn.Parameter(T(2.0))
    assert nn.radius_graph(torch.rand(40, 3), r, max_num_neighbors=-1).size(1) == 40 * 39


def test_the_operators_refuse_without_acceleration():
    x = torch.rand(6, 3)
    for call, cause in [
        (lambda: nn.knn(x, x, 1, SORTED), "the other side has no batch"),
        (lambda: nn.radius(x, x, 1.0, None, SORTED), "the other side has no batch"),
        (lambda: pyg_lib.ops.nearest(x, x, T([0, 3, 6])), "the other side has no batch"),
        (lambda: nn.knn_graph(x.view(2, 3, 3), 1), "stack of clouds"),
        (lambda: nn.radius_graph(x.view(2, 3, 3), 1.0), "stack of clouds"),
        (lambda: pyg_lib.ops.fps(x.view(2, 3, 3), T([0, 2])), "stack of clouds"),
        (lambda: nn.voxel_grid(x, 0.1, SORTED, 0, 0.2), "outside the grid"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()
