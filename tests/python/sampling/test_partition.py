import sys

import pytest
import torch
from support import random_entries

from fastsparse import SparseTensor
from fastsparse._replaces import samplers as operators


def partition(
    adj, num_parts, recursive=False, weighted=False, node_weight=None, balance_edge=False
):
    pytest.importorskip("pymetis")
    args = num_parts, recursive, weighted, node_weight, balance_edge
    ordered, partptr, perm = adj.partition(*args)
    assert ordered.to_dense().equal(adj.to_dense()[perm][:, perm])
    assert partptr.numel() == num_parts + 1
    return sorted(sorted(part.tolist()) for part in perm.split(partptr.diff().tolist()))


@pytest.mark.parametrize("recursive", [False, True])
def test_finds_communities_despite_loops_and_one_way_edges(device, recursive):
    community = torch.arange(60) % 3
    dense = (community == community[:, None]).triu().float()
    dense[0, 1] = dense[1, 2] = 1
    parts = partition(SparseTensor.from_dense(dense.to(device)), 3, recursive)
    assert parts == [list(range(first, 60, 3)) for first in range(3)]


@pytest.mark.parametrize("light", [0.0, 1e-3, 1e-30, -5.0])
@pytest.mark.parametrize("scale", [1.0, 1e200])
def test_cuts_the_light_edges_of_a_ring(light, scale):
    node = torch.arange(20)
    value = torch.ones(20, dtype=torch.float64).index_fill(0, torch.tensor([2, 12]), light) * scale
    ring = SparseTensor(row=node, col=node.roll(-1), value=value)
    assert list(range(3, 13)) in partition(ring, 2, recursive=True, weighted=True)


def test_balances_node_weights_or_edges():
    node = torch.arange(39)
    path = SparseTensor(row=node, col=node + 1, sparse_sizes=(40, 40))
    weight = torch.tensor([1.5] * 10 + [0.5] * 30)
    assert partition(path, 2, True, node_weight=weight)[0] == list(range(10))
    cliques = SparseTensor.from_dense(torch.block_diag(torch.ones(8, 8), *[torch.ones(2, 2)] * 16))
    assert partition(cliques, 2, True, balance_edge=True)[0] == list(range(8))


def test_degenerate_cases():
    loops = SparseTensor.eye(4)
    assert partition(loops, 1) == [[0, 1, 2, 3]]
    assert partition(loops, 5) == [[], [0], [1], [2], [3]]
    assert [len(part) for part in partition(loops, 2, True, weighted=True)] == [2, 2]
    assert partition(SparseTensor.eye(0), 2) == [[], []]


def test_refuses_what_metis_cannot_take(monkeypatch):
    rowptr, col, value = random_entries(7, 7).sparse().csr()
    with pytest.raises(ValueError, match="value holds an infinite"):
        operators.partition(rowptr, col, value / 0, 2, False)
    with pytest.raises(ValueError, match=r"node_weight has shape \[3\]"):
        operators.partition2(rowptr, col, None, torch.ones(3), 2, False)
    with pytest.raises(ValueError, match="num_parts is 0"):
        operators.mt_partition(rowptr, col, None, None, 0, False, 2)
    with pytest.raises(IndexError, match="outside the valid range"):
        operators.partition(rowptr, col + 7, None, 2, False)
    monkeypatch.setitem(sys.modules, "pymetis", None)
    with pytest.raises(RuntimeError, match="pip install pymetis"):
        operators.partition(rowptr, col, None, 2, False)


@pytest.mark.parametrize("is_symmetric", [False, True])
def test_reverse_cuthill_mckee_straightens_a_path(device, is_symmetric):
    pytest.importorskip("scipy")
    order = torch.randperm(30, device=device)
    value = torch.rand(29, device=device)
    path = SparseTensor(row=order[:-1], col=order[1:], value=value, sparse_sizes=(30, 30))
    both_ways = path.to_symmetric()
    ordered, perm = (both_ways if is_symmetric else path).reverse_cuthill_mckee()
    assert (ordered.storage.row() - ordered.storage.col()).abs().max() == 1
    assert ordered.to_dense().equal(both_ways.to_dense()[perm][:, perm])


def test_reorder_keeps_directions_and_values(device):
    pytest.importorskip("scipy")
    order = torch.randperm(30, device=device)
    value = torch.rand(29, dtype=torch.float64, device=device, requires_grad=True)
    path = SparseTensor(row=order[:-1], col=order[1:], value=value, sparse_sizes=(30, 30))
    reordered, perm = path.reorder()
    assert reordered.bandwidth() == 1
    assert reordered.to_dense().equal(path.to_dense()[perm][:, perm])
    x = torch.rand(30, dtype=torch.float64, device=device)
    torch.testing.assert_close(
        torch.autograd.grad((reordered @ x[perm]).sum(), value)[0], x[order[1:]]
    )


def test_reorder_of_odd_shapes():
    pytest.importorskip("scipy")
    assert SparseTensor.eye(0).reorder()[1].tolist() == []
    with pytest.raises(ValueError, match=r"reorder needs a square matrix, not \[7, 5\]"):
        random_entries().sparse().reorder()


def test_reorder_keeps_duplicates():
    pytest.importorskip("scipy")
    entries = random_entries(6, 6, 60)
    reordered, perm = entries.sparse(index_dtype=torch.int32).reorder()
    assert reordered.nnz() == 60
    torch.testing.assert_close(reordered.coalesce().to_dense(), entries.dense()[perm][:, perm])
