import pytest
import torch
from support import assert_matches, check_derivatives, random_entries

import fastsparse
from fastsparse import SparseTensor


def with_diagonal(dense, k, values):
    dense = dense.clone()
    dense.diagonal(k).movedim(-1, 0).copy_(torch.as_tensor(values))
    return dense


@pytest.mark.parametrize("value_shape", [(), (2, 3)])
@pytest.mark.parametrize("sizes", [(7, 4), (4, 7)])
@pytest.mark.parametrize("k", [-8, -3, -1, 0, 2, 6, 8])
def test_every_offset(k, sizes, value_shape, device):
    entries = random_entries(*sizes, 12, value_shape, unique=True)
    adj, dense = entries.sparse(device, index_dtype=torch.int32), entries.dense()
    diagonal = dense.diagonal(k).movedim(-1, 0)
    new = torch.randn_like(diagonal)
    assert_matches(adj.get_diag(k), diagonal)
    assert_matches(adj.remove_diag(k).to_dense(), with_diagonal(dense, k, 0))
    assert_matches(adj.fill_diag(2.5, k).to_dense(), with_diagonal(dense, k, 2.5))
    assert_matches(adj.set_diag(k=k).to_dense(), with_diagonal(dense, k, 1))
    assert_matches(adj.set_diag(new.to(device), k).to_dense(), with_diagonal(dense, k, new))
    assert adj.set_diag(k=k).is_coalesced()


def test_duplicate_loops_are_all_replaced(device):
    index = torch.tensor([[1, 1, 1], [1, 0, 1]], device=device)
    adj = SparseTensor.from_edge_index(index, torch.tensor([3, 4, 5], device=device)).fill_cache_()
    assert adj.remove_diag().storage.rowcount().tolist() == [0, 1]
    assert [part.tolist() for part in adj.set_diag().coo()] == [[0, 1, 1], [0, 0, 1], [1, 4, 1]]


def test_columns_too_many_to_multiply_by_rows(device):
    size = 2**57
    index = torch.tensor([[0, 99], [5, size - 1]], device=device)
    adj = SparseTensor.from_edge_index(index, sparse_sizes=(100, size))
    assert adj.remove_diag(size - 100).storage.col().tolist() == [5]
    assert adj.set_diag(k=size - 2).storage.col().tolist() == [5, size - 2, size - 1, size - 1]


def test_values_of_the_wrong_length():
    with pytest.raises(ValueError, match=r"diagonal 0 needs \[5\]"):
        random_entries().sparse().set_diag(torch.ones(7))


@pytest.mark.parametrize(("improved", "loops"), [(False, True), (True, True), (False, False)])
def test_gcn_norm(improved, loops, device):
    entries = random_entries(6, 6)
    entries = entries._replace(value=entries.value.abs() + 0.1)
    dense = with_diagonal(entries.dense(), 0, 1 + improved) if loops else entries.dense()
    scale = dense.sum(1).rsqrt().nan_to_num(posinf=0)
    adj = entries.sparse(device)

    def normalised(value):
        return (
            fastsparse.gcn_norm(adj.set_value(value, "coo"), improved, loops).coalesce().to_dense()
        )

    assert_matches(normalised(adj.storage.value()), scale[:, None] * dense * scale)
    check_derivatives(normalised, adj.storage.value())


def test_gcn_norm_of_a_hub_in_half_precision(device):
    col = torch.arange(2**18, device=device)
    star = SparseTensor(row=torch.zeros_like(col), col=col, sparse_sizes=(2**18, 2**18))
    value = fastsparse.gcn_norm(star, dtype=torch.float16).storage.value()
    assert (value.dtype, value[1].item()) == (torch.float16, 2**-9)
