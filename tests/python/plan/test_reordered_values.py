"""Values that are kept in the transpose's order never outlive an edit."""

import weakref

import pytest
import torch
from support import assert_matches

from fastsparse import SparseTensor
from fastsparse._ops import reordered_values

SIZE = 200


@pytest.fixture
def reorderings(monkeypatch):
    """Weak references to each reordered copy that was made."""
    made = []
    look_up = reordered_values.ReorderedValues.of

    def recorded(*args):
        result = look_up(*args)
        if result is not None and not any(each() is result for each in made):
            made.append(weakref.ref(result))
        return result

    monkeypatch.setattr(reordered_values.ReorderedValues, "of", recorded)
    return made


def full_matrix(symmetric=False, dtype=torch.float64):
    dense = (torch.rand(SIZE, SIZE) + 1).to(dtype)
    assert dense.numel() >= reordered_values._LEAST_ENTRIES
    return SparseTensor.from_dense(dense + dense.t() if symmetric else dense)


def transpose_by_gradient(adj):
    x = torch.eye(SIZE, dtype=adj.dtype(), requires_grad=True)
    return torch.autograd.grad(adj @ x, x, x.detach())[0]


def check_steps(adj, count=3):
    for _ in range(count):
        expected = adj.storage._value.detach().reshape(SIZE, SIZE).t().double()
        assert_matches(transpose_by_gradient(adj).double(), expected)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16])
def test_steady_values_are_reordered_once(reorderings, dtype):
    check_steps(full_matrix(dtype=dtype), 5)
    assert len(reorderings) == 1


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("position", [1, SIZE * SIZE // 2 + 7, -2])
def test_an_edit_that_no_version_counts_is_seen(reorderings, symmetric, position):
    adj = full_matrix(symmetric)
    check_steps(adj)
    adj.storage._value.numpy()[position] = 9
    check_steps(adj)
    assert len(reorderings) == 2


def test_values_that_change_at_every_step_are_not_copied(reorderings):
    adj = full_matrix()
    for _ in range(3):
        adj.storage._value.add_(1)
        check_steps(adj, 1)
        check_steps(adj.set_value(adj.storage._value * 2, "coo"), 1)
    assert not reorderings


def test_values_that_are_trained_are_not_copied(reorderings):
    check_steps(full_matrix().requires_grad_())
    assert not reorderings


def test_strided_views_of_one_tensor_stay_apart():
    adj, values = full_matrix(), torch.rand(SIZE * SIZE, 2, dtype=torch.float64)
    for column in (0, 1, 0):
        check_steps(adj.set_value(values[:, column], "coo"))


def test_two_steady_values_on_one_pattern_are_each_reordered_once(reorderings):
    first = full_matrix()
    second = first.set_value(first.storage._value * 2, "coo")
    for adj in (first, second) * 4:
        check_steps(adj, 1)
    assert len(reorderings) == 2


def test_equal_values_in_fresh_memory_hand_the_copy_on(reorderings):
    adj = full_matrix()
    for _ in range(9):
        fresh = adj.set_value(adj.storage._value.clone(), "coo")
        check_steps(fresh, 1)
        adj = fresh
    assert len(reorderings) == 1


def test_only_the_last_few_copies_are_kept(reorderings):
    adj = full_matrix()
    for factor in range(1, 7):
        check_steps(adj.set_value(adj.storage._value * factor, "coo"), 2)
    assert [each() is None for each in reorderings] == [True] * 2 + [False] * 4
    adj.clear_cache_()
    assert [each() for each in reorderings] == [None] * 6


def test_bits_are_compared_rather_than_numbers(restore_threads):
    torch.set_num_threads(3)
    same_bits, a = torch.ops.fastsparse._same_bits, torch.zeros(200_001)
    a[0] = torch.nan
    b = a.clone()
    assert same_bits(a, b)
    assert not same_bits(a, b.view(torch.int32))
    assert not same_bits(a, b[:-1])
    b[-1] = -0.0
    assert not same_bits(a, b)
