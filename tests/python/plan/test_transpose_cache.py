"""A pattern is transposed once, and no matrix is ever given another's transpose."""

import gc
import weakref

import pytest
import torch
from support import assert_matches, counting_transposes, random_entries, script, trace
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils import _pytree as pytree

import fastsparse
from fastsparse import SparseTensor
from fastsparse._ops import transposes

ops = torch.ops.fastsparse


def layer(adj: SparseTensor, x: torch.Tensor) -> torch.Tensor:
    return adj.set_value(None).matmul(adj.matmul(x), "mean")


def gradient(adj, function=SparseTensor.matmul):
    x = torch.eye(adj.size(1), dtype=torch.float64, device=adj.device(), requires_grad=True)
    out = function(adj, x)
    return torch.autograd.grad(out, x, torch.eye(*out.shape).to(out))[0]


def compiled(function):
    torch.compiler.reset()
    return torch.compile(function, backend="aot_eager", fullgraph=True)


@pytest.mark.parametrize("transform", [lambda f: f, script, compiled])
def test_a_pattern_is_transposed_once(transform, device):
    adj, function = random_entries(5, 5).sparse(device), transform(layer)
    gradient(random_entries(5, 5).sparse(device, torch.float32), function)
    with counting_transposes() as count:
        for _ in range(3):
            gradient(adj.set_value(torch.rand(16, device=device), "coo"), function)
        if device.type == "cpu":  # on a GPU, eager code does not wait to compare indices
            adj.t()
    assert count() == 1


def test_attention_and_transforms_reuse_the_transpose():
    adj, x = random_entries(5, 5).sparse(), torch.randn(5, 2, dtype=torch.float64)
    with counting_transposes() as count:
        for _ in range(2):
            torch.func.grad(lambda x, adj: (adj @ x).sum())(x, adj)
            gradient(adj, lambda adj, x: fastsparse.dot_attention(adj, x, x, x))
    assert count() == 1


def test_a_token_never_decides_the_result(device):
    """The patterns differ in one entry, which a sample of the columns may miss."""
    rowptr, token = torch.arange(201, device=device), torch.zeros(1, device=device)
    x = torch.arange(200.0, device=device)
    for position in (1, 1, 0, 199, 1):
        col = torch.zeros(200, dtype=torch.int64, device=device)
        col[position] = 1
        out = ops.spmm_transposed(rowptr, col, None, x, 2, token)
        assert out.tolist() == [x.sum() - position, position]
    rowptr[1] = 2
    assert ops.spmm_transposed(rowptr, col, None, x, 2, token)[1] == 0


@pytest.mark.parametrize("length", [0, 5, 100_001])
def test_indices_of_either_width_are_compared(length, restore_threads):
    torch.set_num_threads(3)
    a = torch.arange(length)
    for left, right in [(a, a.clone()), (a, a.int()), (a.int(), a.clone()), (a.int(), a.int())]:
        assert ops._same_indices(left, right)
        right[-1:] += 2**32 if right.dtype == torch.int64 else 1
        assert ops._same_indices(left, right) == (length == 0)


def test_a_trace_that_pools_its_constants():
    entries = random_entries(5, 5)
    a, b = entries.sparse(), entries.sparse().t()
    for matrix in a, b:
        matrix.storage._matrix.plan.token.zero_()
    traced = trace(lambda x: a.matmul(x) + 2 * b.matmul(x), torch.eye(5).double())
    for _ in range(3):
        actual = gradient(a, lambda _, x: traced(x))
        assert_matches(actual, entries.dense().t() + 2 * entries.dense())


def test_vmap_over_patterns():
    cols, x = torch.randint(6, (3, 12)), torch.randn(3, 6, 2, requires_grad=True)

    def matrix(col):
        return SparseTensor(None, torch.arange(7) * 2, col, None, (6, 6), True, True)

    (actual,) = torch.autograd.grad(torch.vmap(lambda c, x: matrix(c) @ x)(cols, x).sum(), x)
    counts = torch.stack([col.bincount(minlength=6) for col in cols])
    assert_matches(actual, counts[..., None].expand(3, 6, 2))


def test_replay_through_fixed_buffers(device):
    """CUDA graph trees copy each input into one buffer, and leave its version alone."""
    buffers = pytree.tree_map_only(torch.Tensor, torch.clone, random_entries(5, 5).sparse(device))
    function = compiled(SparseTensor.matmul)
    for entries in (random_entries(5, 5) for _ in range(3)):
        leaves = zip(*map(pytree.tree_leaves, (buffers, entries.sparse(device))), strict=True)
        for buffer, leaf in leaves:
            if torch.is_tensor(leaf):
                buffer.data.copy_(leaf)
        assert_matches(gradient(buffers, function), entries.dense().t())


@pytest.mark.parametrize("transform", [lambda f: f, compiled])
def test_hooks_that_pack_everything_into_one_buffer(transform):
    arena, used = torch.zeros(1 << 16, dtype=torch.uint8), [0]

    def pack(tensor):
        start = used[0]
        used[0] += -(-tensor.nbytes // 8) * 8
        return (
            arena[start : start + tensor.nbytes]
            .view(tensor.dtype)
            .view_as(tensor)
            .data.copy_(tensor)
        )

    first, second, product = (
        random_entries(5, 5),
        random_entries(5, 5),
        transform(SparseTensor.matmul),
    )
    with torch.autograd.graph.saved_tensors_hooks(pack, lambda packed: packed):
        actual = gradient(first.sparse(), lambda a, x: product(a, product(second.sparse(), x)))
    assert_matches(actual, (first.dense() @ second.dense()).t())


def test_edited_values_are_seen(device):
    entries = random_entries(5, 5)
    adj = entries.sparse(device)
    gradient(adj)
    adj.storage._value.data.mul_(2)
    assert_matches(gradient(adj), 2 * entries.dense().t())


def test_what_is_handed_out_is_not_the_cache(device):
    entries = random_entries(5, 5)
    adj = entries.sparse(device, index_dtype=torch.int32)
    for part in adj.csc():
        part.zero_()
    assert_matches(gradient(adj), entries.dense().t())


@pytest.mark.parametrize("method", [SparseTensor.fill_cache_, SparseTensor.clear_cache_])
def test_inference_mode_does_not_spoil_training(method, device):
    entries = random_entries(5, 5)
    adj = entries.sparse(device)
    with torch.inference_mode():
        method(adj)
    assert_matches(gradient(adj), entries.dense().t())


@pytest.mark.parametrize("name", ["row", "rowcount", "colptr", "colcount", "csr2csc", "csc2csr"])
def test_tracing_leaves_nothing_behind(name):
    storage = SparseTensor.eye(3).storage
    derived = getattr(storage, name)
    make_fx(lambda x: x + derived()[:3], tracing_mode="fake", _allow_non_fake_inputs=True)(
        torch.ones(3)
    )
    assert type(derived()) is torch.Tensor


@pytest.mark.parametrize("end", ["del", "clear_cache_"])
def test_what_compiled_code_keeps_dies_with_the_pattern(end):
    function = compiled(SparseTensor.matmul)
    gradient(random_entries(5, 5).sparse(), function)
    gc.collect()
    before, copy = len(transposes._BY_SKETCH), random_entries(5, 5).sparse().copy()
    gradient(copy, function)
    assert len(transposes._BY_SKETCH) == before + 1
    copy = None if end == "del" else copy.clear_cache_()
    assert len(transposes._BY_SKETCH) == before


def test_a_summed_loss_keeps_no_transpose_alive():
    x, total, caches = torch.ones(5, requires_grad=True), 0, []
    for _ in range(3):
        adj = random_entries().sparse(dtype=torch.float32)
        caches.append(weakref.ref(adj.storage._matrix.plan.cache()))
        loss = (adj @ x).sum()
        loss.backward()
        total = total + loss
    del adj
    assert [cache() for cache in caches] == [None] * 3
