"""Work that cannot end well is refused before it starts."""

import pytest
import torch

from fastsparse import SparseTensor
from fastsparse._replaces import samplers
from fastsparse._runtime.errors import with_typed_errors

SEED = torch.tensor([0])


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64, None])
def test_the_square_of_a_star(dtype):
    leaf = torch.arange(1, 3_000_000)
    star = SparseTensor(row=torch.cat([0 * leaf, leaf]), col=torch.cat([leaf, 0 * leaf]))
    star = star if dtype is None else star.fill_value(1, dtype)
    with pytest.raises(torch.OutOfMemoryError):
        star @ star


def test_a_huge_fan_out():
    adj = SparseTensor.eye(3)
    with pytest.raises(torch.OutOfMemoryError, match="1000000000000000 edges for each of 1 nodes"):
        adj.sample_adj(SEED, 10**15, replace=True)
    with pytest.raises(torch.OutOfMemoryError, match="edges for each"):
        samplers.neighbor_sample(*adj.csr()[:2], SEED, [2**62], True, True)
    assert adj.sample_adj(SEED, 10**15)[0].nnz() == 1


@pytest.mark.parametrize(("depth", "fanout"), [(12, 10), (10**15, 1)])
def test_a_deep_ego_network(depth, fanout):
    rowptr, col, _ = SparseTensor.from_dense(torch.ones(30, 30)).csr()
    with pytest.raises(ValueError, match=r"more than 2\^26 draws"):
        samplers.ego_k_hop_sample_adj(rowptr, col, SEED, depth, fanout, False)
    assert samplers.ego_k_hop_sample_adj(rowptr, col, SEED, depth, -1, False)[2].numel() == 30


def test_a_misspelt_relation_is_refused():
    colptr, row, _ = SparseTensor.eye(3).csr()
    graph = ["a"], [("a", "r", "a")], {"a__r__a": colptr}, {"a__r__a": row}, {"a": SEED}
    with pytest.raises(ValueError, match="a__typo__a"):
        samplers.hetero_neighbor_sample(*graph, {"a__typo__a": [2]}, 1, False, True)


@pytest.mark.parametrize(
    "error", [IndexError("fastsparse::x: y"), RuntimeError("fastsparse::x: y")]
)
def test_only_native_errors_are_given_another_type(error):
    @with_typed_errors
    def fail():
        raise error

    with pytest.raises(type(error)) as caught:
        fail()
    assert caught.value is error
