"""A matrix that is used again gets a prepared form, and nothing but the speed shows it."""

import copy

import pytest
import torch
from support import (
    Entries,
    assert_matches,
    check_derivatives,
    counting_calls,
    random_entries,
    run_python,
)

from fastsparse import IndexRangeError, SparseTensor


def step(matrix, x, reduce="sum"):
    out = matrix.matmul(x, reduce)
    return out.detach(), torch.autograd.grad(out, x, out.detach())[0]


@pytest.mark.parametrize("nnz", [900, 140_000])
@pytest.mark.parametrize("reduce", ["sum", "mean"])
@pytest.mark.parametrize("shape", [(200,), (200, 16), (200, 47), (2, 200, 40)], ids=str)
def test_no_bit_changes_when_the_form_comes_into_use(nnz, reduce, shape):
    matrix = random_entries(120, 200, nnz).sparse(dtype=torch.float32)
    x = torch.randn(shape, requires_grad=True)
    first = step(matrix, x, reduce)
    with counting_calls() as calls:
        for _ in range(20):
            assert all(map(torch.equal, step(matrix, x, reduce), first))
    assert (calls["_prepare"], calls["_spmm_prepared"]) == (2, 10)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("reduce", ["sum", "mean"])
def test_rows_that_share_most_columns_keep_an_infinity_to_those_that_have_it(dtype, reduce):
    dense = torch.randn(60, 80, dtype=torch.float64) * (torch.rand(60, 80) < 0.8)
    plain, prepared = (
        SparseTensor.from_dense(dense.to(dtype)).prepare_(wish) for wish in (False, True)
    )
    x = torch.randn(80, 47, dtype=dtype, requires_grad=True)
    assert all(map(torch.equal, step(prepared, x, reduce), step(plain, x, reduce)))
    x = x.detach()
    x[5, 7] = torch.inf
    out = prepared.matmul(x, reduce)
    assert torch.equal(out, plain.matmul(x, reduce))
    assert torch.equal(out[:, 7].isfinite(), dense[:, 5] == 0)


def test_a_symmetric_pattern_is_prepared_once():
    matrix = random_entries(9, 9, 30).sparse().to_symmetric()
    matrix.set_value_(torch.randn(matrix.nnz(), dtype=torch.float64), "coo")
    x = torch.randn(9, 3, dtype=torch.float64, requires_grad=True)
    with counting_calls() as calls:
        out, gradient = step(matrix.prepare_(), x)
    assert (calls["_prepare"], calls["_spmm_prepared"]) == (1, 2)
    assert_matches(gradient, matrix.to_dense().t() @ out)


def test_it_can_be_refused_also_once_it_exists():
    matrix, x = random_entries().sparse(), torch.randn(5, 2).double().requires_grad_()
    step(matrix.prepare_(), x)
    matrix.prepare_(False).clear_cache_()
    with counting_calls() as calls:
        for _ in range(20):
            step(matrix.copy(), x)
    assert calls["_prepare"] == calls["_spmm_prepared"] == 0


def test_the_environment_can_refuse_it(monkeypatch):
    monkeypatch.setenv("FASTSPARSE_PREPARE", "0")
    code = """
import torch, fastsparse
adj = fastsparse.SparseTensor.eye(3)
with torch.profiler.profile() as profile:
    for _ in range(20):
        adj @ torch.ones(3, 2)
print([event.name for event in profile.events() if "prepare" in event.name])
"""
    assert run_python(code) == "[]"


@pytest.mark.parametrize("nnz", [16, 140_000])
def test_values_may_be_edited_freely(nnz):
    matrix = random_entries(50, 60, nnz).sparse().prepare_()
    x = torch.randn(60, 40, dtype=torch.float64, requires_grad=True)
    for edit in range(6):
        matrix.storage.value().numpy()[-1] += edit // 3
        dense = matrix.coalesce().to_dense()
        out, gradient = step(matrix, x)
        assert_matches(out, dense @ x)
        assert_matches(gradient, dense.t() @ out)


@pytest.mark.parametrize("is_seen", [True, False])
def test_edited_indices_are_followed(is_seen):
    matrix, x = random_entries().sparse().prepare_(), torch.randn(5, 2).double().requires_grad_()
    step(matrix, x)
    col = matrix.storage.col()
    (col if is_seen else col.data).copy_(4 - col)
    if not is_seen:
        matrix.clear_cache_()
    dense, (out, gradient) = Entries(*matrix.coo(), (7, 5)).dense(), step(matrix, x)
    assert_matches(out, dense @ x)
    assert_matches(gradient, dense.t() @ out)
    col[0] = 5
    with pytest.raises(IndexRangeError, match=r"col\[0\] is 5"):
        matrix @ x


def test_an_inference_tensor_is_not_prepared_unasked():
    with torch.inference_mode():
        matrix, x = SparseTensor.eye(3), torch.arange(3.0).view(3, 1)
        for _ in range(20):
            matrix @ x
        matrix.storage.col().copy_(torch.tensor([2, 1, 0]))
        assert (matrix @ x).tolist() == [[2], [1], [0]]


def test_a_form_made_in_inference_mode_serves_training():
    entries, x = random_entries(), torch.randn(5, 2).double()
    matrix = entries.sparse()
    with torch.inference_mode():
        matrix.prepare_() @ x
    check_derivatives(matrix.matmul, x)
    check_derivatives(lambda value: matrix.set_value(value, "coo") @ x, matrix.storage.value())


def test_transforms_copies_and_other_dtypes(device):
    entries, x = random_entries(), torch.randn(5, 2, dtype=torch.float64)
    matrix, expected = entries.sparse(device).prepare_(), entries.dense() @ x
    x = x.to(device)
    assert_matches(torch.vmap(matrix.matmul)(x[None])[0], expected)
    assert_matches(torch.func.jvp(matrix.matmul, (x,), (x,))[1], expected)
    assert_matches(copy.deepcopy(matrix) @ x, expected)
    assert_matches(matrix @ x.t().contiguous().t(), expected)
    assert_matches(matrix @ x.half(), expected, atol=0.02, rtol=0.02)
    with pytest.raises(ValueError, match="must have size 5"):
        matrix @ x[:4]


@pytest.mark.parametrize("product", [lambda a, x: a @ x, lambda a, x: x.t() @ a])
def test_hooks_that_copy_saved_tensors_hide_no_edit(product):
    matrix, x = (
        random_entries(5, 5).sparse().prepare_(),
        torch.randn(5, 2).double().requires_grad_(),
    )
    for _ in range(2):
        with torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda copy: copy):
            out = product(matrix, x)
        expected = product(Entries(*matrix.coo(), (5, 5)).dense(), x)
        assert_matches(*(torch.autograd.grad(y.square().sum(), x)[0] for y in (out, expected)))
        matrix.storage.col().copy_(4 - matrix.storage.col())


def test_columns_that_are_overwritten_unseen_are_not_read_from_the_form():
    matrix, x = (
        random_entries(40, 5, 300)._replace(sizes=(40, 10)).sparse(),
        torch.randn(10, 2).double(),
    )
    matrix = matrix[1:].prepare_()
    matrix.storage.col().numpy()[:] += 5
    assert_matches(matrix @ x, Entries(*matrix.coo(), (39, 10)).dense() @ x)
