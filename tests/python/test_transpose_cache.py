import gc

import pytest
import torch
from support import assert_matches, random_entries, script

from fastsparse import SparseTensor
from fastsparse._ops import transpose


@pytest.fixture
def transposes(monkeypatch):
    made = []
    original = transpose._transpose
    monkeypatch.setattr(transpose, "_transpose", lambda *args: made.append(1) or original(*args))
    return made


def layer(adj: SparseTensor, x: torch.Tensor) -> torch.Tensor:
    return adj.set_value(None).matmul(adj.matmul(x), "mean")


def gradient(adj, function=SparseTensor.matmul):
    x = torch.eye(adj.size(1), dtype=torch.float64, device=adj.device(), requires_grad=True)
    out = function(adj, x)
    return torch.autograd.grad(out, x, torch.eye(*out.shape).to(out))[0]


@pytest.mark.parametrize(
    "transform",
    [lambda f: f, script, lambda f: torch.compile(f, backend="aot_eager", fullgraph=True)],
)
def test_a_pattern_is_transposed_once(transform, transposes, device):
    adj, function = random_entries(5, 5).sparse(device), transform(layer)
    for _ in range(3):
        gradient(adj.set_value(torch.rand(16, device=device), "coo"), function)
    adj.t()
    assert len(transposes) == 1


def test_edited_values_are_seen(device):
    entries = random_entries(5, 5)
    adj = entries.sparse(device)
    gradient(adj)
    adj.storage._value.data.mul_(2)
    assert_matches(gradient(adj), 2 * entries.dense().t())


def test_indices_edited_in_place(device):
    row, col = torch.tensor([[0, 1], [0, 0]], device=device)
    adj = SparseTensor(row=row, col=col, sparse_sizes=(2, 2)).fill_cache_()
    row.data[0], col.data[1] = 1, 1
    assert gradient(adj.clear_cache_()).tolist() == [[0, 1], [0, 1]]
    assert adj.storage.rowptr().tolist() == [0, 0, 2]


def test_what_is_handed_out_is_not_the_cache(device):
    entries = random_entries(5, 5)
    adj = entries.sparse(device, index_dtype=torch.int32)
    for part in adj.csc():
        part.zero_()
    assert_matches(gradient(adj), entries.dense().t())


def test_a_cache_filled_in_inference_mode_serves_training(device):
    entries = random_entries(5, 5)
    adj = entries.sparse(device)
    with torch.inference_mode():
        adj.fill_cache_()
    assert_matches(gradient(adj), entries.dense().t())


def test_the_cache_dies_with_the_last_copy():
    gc.collect()
    before = len(transpose._ENTRIES)
    copy = random_entries().sparse().fill_cache_().copy()
    assert len(transpose._ENTRIES) == before + 1
    del copy
    assert len(transpose._ENTRIES) == before
