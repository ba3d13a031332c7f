"""The Python branches that only CUDA tensors take, against the stand-ins of pretend_gpu.py."""

import pytest
import torch
from pretend_gpu import Stream, pretend_autocast
from support import (
    assert_matches,
    check_derivatives,
    counting_calls,
    random_entries,
    script,
    small_integers,
)

import fastsparse
from fastsparse._ops.longest_row import UNKNOWN


class Layer:
    def __init__(self):
        self.entries = random_entries()
        self.adj = self.entries.sparse()

    def step(self):
        x, dense = small_integers(5, 3).requires_grad_(), self.entries.dense()
        out = self.adj @ x
        assert_matches(out, dense @ x)
        assert_matches(torch.autograd.grad(out, x, out)[0], dense.T @ dense @ x)


@pytest.fixture
def lengths(monkeypatch):
    """The longest row that each product has been told of, in either direction."""
    told, operator = [], torch.ops.fastsparse._spmm

    def product(*args):
        told.append(args[6])
        return operator(*args)

    for module in "spmm", "transposes":
        monkeypatch.setattr(f"fastsparse._ops.{module}.spmm_kernel", product)
    return told


def longest_of(entries):
    return [int(index.bincount().max()) for index in (entries.row, entries.col)]


def test_another_stream_awaits_the_transpose_once(pretend):
    layer, first = Layer(), pretend.stream
    layer.step()
    with pretend.on(Stream(pretend)) as second, counting_calls() as calls:
        layer.step()
        layer.step()
    assert (first.awaited, second.awaited, len(second.protected)) == ([], [first], 3)
    assert (calls["csr2csc"], pretend.host_waits) == (0, 0)


def test_another_stream_awaits_derived_indices(pretend):
    plan, first = Layer().adj.storage._plan, pretend.stream
    colcount = plan.colcount()
    with pretend.on(Stream(pretend)) as second:
        assert plan.colcount() is colcount
    assert second.awaited == [first]
    assert any(tensor is colcount for tensor in second.protected)


def test_a_capture_neither_reads_nor_fills_a_lazy_cache(pretend, lengths):
    used, unused = Layer(), Layer()
    for _ in range(12):
        used.step()
    counts = used.adj.storage._plan.colcount()
    with pretend.capturing(), counting_calls() as calls:
        for layer in used, unused, unused:
            layer.step()
        assert used.adj.storage._plan.colcount() is not counts
        unused.adj.storage._plan.colcount()
    assert (calls["csr2csc"], lengths[-6:]) == (3, [UNKNOWN] * 6)
    assert not unused.adj.storage.has_colcount()


def test_a_capture_reads_a_filled_cache(pretend, lengths):
    layer = Layer()
    counts = layer.adj.fill_cache_().storage._plan.colcount()
    with pretend.capturing(), counting_calls() as calls:
        layer.step()
        assert layer.adj.storage._plan.colcount() is counts
    assert (calls["csr2csc"], lengths) == (0, longest_of(layer.entries))


def test_the_longest_row_is_learnt_without_a_wait(pretend, lengths):
    layer, pretend.is_busy = Layer(), True
    for _ in range(12):
        layer.step()
    assert set(lengths) == {UNKNOWN}
    pretend.is_busy = False
    layer.step()
    assert (lengths[-2:], pretend.host_waits) == (longest_of(layer.entries), 0)
    layer.adj.storage.col().add_(0)
    layer.step()
    assert lengths[-2:] == [UNKNOWN] * 2


def test_a_matrix_without_rows_has_a_longest_one(pretend):
    none = torch.zeros(0, dtype=torch.int64)
    adj = fastsparse.SparseTensor(row=none, col=none, sparse_sizes=(0, 0)).fill_cache_()
    assert (adj @ torch.ones(0, 2)).shape == (0, 2)


def test_scripted_code_finds_a_transpose_from_another_stream(pretend):
    def product(adj: fastsparse.SparseTensor, x: torch.Tensor) -> torch.Tensor:
        return adj.spmm(x)

    layer, first, scripted = Layer(), pretend.stream, script(product)
    x = small_integers(5, 3).requires_grad_()
    scripted(layer.adj, x).sum().backward()
    with pretend.on(Stream(pretend)) as second, counting_calls() as calls:
        scripted(layer.adj, x).sum().backward()
    assert (calls["csr2csc"], second.awaited) == (0, [first])
    assert_matches(x.grad, 2 * layer.entries.dense().T @ torch.ones(7, 3).double())


@pytest.mark.parametrize("reduce", ["min", "max"])
@pytest.mark.parametrize(
    ("heads", "shape"), [((), (5,)), ((), (5, 3)), ((), (2, 5, 3)), ((2,), (5, 2, 3))]
)
def test_extrema_have_kernels_for_a_first_derivative(reduce, heads, shape, pretend):
    adj = random_entries(value_shape=heads, unique=True).sparse()

    def product(value, x):
        return adj.set_value(value, layout="coo").matmul(x, reduce)

    x = torch.randn(shape, dtype=torch.float64, requires_grad=True)
    check_derivatives(product, adj.storage.value(), x)
    with counting_calls() as calls:
        product(adj.storage.value().requires_grad_(), x).sum().backward()
    assert calls["_argmax_gradient_of_x"] == calls["_argmax_gradient_of_values"] == 1
    assert calls["scatter_sum"] == calls["csr2csc"] == 0


def test_a_stored_backward_pass_of_a_maximum():
    rowptr, col, value = random_entries().sparse().csr()
    x, grad = small_integers(5, 3).requires_grad_(), small_integers(7, 3)
    out, arg = torch.ops.fastsparse.spmm_max(rowptr, col, value, x)
    stored = torch.ops.fastsparse._spmm_extremum_backward(rowptr, col, value, arg, grad, 5, None)
    assert_matches(stored, torch.autograd.grad(out, x, grad)[0])


def test_a_traced_gradient_of_a_maximum(pretend):
    rowptr, col, value = random_entries().sparse().csr()
    args = rowptr, col, value.requires_grad_(), small_integers(5, 3).requires_grad_()
    results = torch.library.opcheck(torch.ops.fastsparse.spmm_max.default, args)
    assert set(results.values()) == {"SUCCESS"}


@pytest.mark.parametrize("name", ["softmax", "logsumexp", "std", "mul"])
def test_one_sort_serves_both_passes(name, pretend):
    index, src = torch.randint(4, (20,)), torch.randn(20, 3).double().requires_grad_()

    def scatter(src):
        return getattr(fastsparse, f"scatter_{name}")(src, index, 0, dim_size=5)

    check_derivatives(scatter, src)
    assert_matches(scatter(src), scatter(src.detach()))
    with counting_calls() as calls:
        scatter(src).sum().backward()
    assert calls["group_index"] == 1


@pytest.mark.parametrize(
    ("setting", "is_deterministic", "count"), [("", False, 0), ("1", False, 1), ("1", True, 0)]
)
def test_float_atomics_are_an_opt_in(setting, is_deterministic, count, pretend, monkeypatch):
    monkeypatch.setenv("FASTSPARSE_FLOAT_ATOMICS", setting)
    monkeypatch.setattr(torch, "are_deterministic_algorithms_enabled", lambda: is_deterministic)
    src = torch.tensor([1.0, 2, 4], requires_grad=True)
    with counting_calls() as calls:
        out = fastsparse.scatter_sum(src, torch.tensor([1, 0, 1]))
    out.backward(out)
    assert (out.tolist(), src.grad.tolist()) == ([2, 5], [5, 2, 5])
    assert calls["_scatter_sum_in_any_order"] == count


@pytest.mark.parametrize("name", ["log_softmax", "logsumexp"])
def test_autocast_does_not_widen_a_scatter(name, pretend):
    src, index = torch.randn(6).bfloat16(), torch.tensor([0, 1, 0, 2, 2, 0])
    with pretend_autocast():
        assert getattr(fastsparse, f"scatter_{name}")(src, index, eps=1e-3).dtype == src.dtype
