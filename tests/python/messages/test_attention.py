import runpy
from pathlib import Path

import pytest
import torch
from support import FLOATS, assert_matches, check_derivatives, raises_fault, random_entries, script
from torch import Tensor
from torch.nn import functional

import fastsparse
from fastsparse import SparseTensor, dot_attention, gat_attention
from fastsparse._cli.demo import datasets
from fastsparse._ops.attention import attention

FORMS = pytest.mark.parametrize("attend", [dot_attention, gat_attention])
TOLERANCES = {torch.float64: 1e-11, torch.float32: 2e-5, torch.float16: 4e-3, torch.bfloat16: 3e-2}


def randn(*shape):
    return torch.randn(shape, dtype=torch.float64)


def operands_for(attend, sizes, heads=3, width=4, value_width=None):
    features = (heads, width) if attend is dot_attention else (heads,)
    rows, cols = sizes
    return randn(rows, *features), randn(cols, *features), randn(cols, heads, value_width or width)


def counts_of(entries):
    return entries._replace(value=torch.ones(len(entries.row), dtype=torch.float64)).dense()


def dense_weights(attend, counts, q, k):
    """(rows, columns, heads). An entry that is stored twice counts twice."""
    if attend is dot_attention:
        scores = torch.einsum("ihd,jhd->ijh", q, k) / q.size(2) ** 0.5
    else:
        scores = functional.leaky_relu(q[:, None] + k, 0.2)
    is_empty = counts.sum(1, keepdim=True) == 0
    return (scores + (counts + is_empty).log()[..., None]).softmax(1) * ~is_empty[..., None]


def dense_attention(attend, counts, q, k, v, factors=1):
    return torch.einsum("ijh,jhd->ihd", dense_weights(attend, counts, q, k) * factors, v)


def with_gradients(function, operands, grad=None, **options):
    operands = [operand.detach().requires_grad_() for operand in operands]
    out = function(*operands)
    if grad is None:
        grad = (torch.arange(out.numel()) % 7 - 3).view(out.shape)
    return out, *torch.autograd.grad(out, operands, grad.to(out), **options)


def assert_all_match(actual, expected):
    """Sums of both signs cancel, so errors count against the largest element."""
    tolerance = TOLERANCES[actual[0].dtype]
    for ours, theirs in zip(actual, expected, strict=True):
        scale = max(theirs.detach().abs().max().item(), 1)
        assert_matches(ours, theirs, rtol=0, atol=tolerance * scale)


def check_against_dense(attend, entries, operands, device, dtype, **options):
    adj = entries.sparse(device, index_dtype=torch.int32)
    operands = [operand.to(device, dtype) for operand in operands]
    exact = [operand.cpu().double() for operand in operands]
    assert_all_match(
        with_gradients(lambda *x: attend(adj, *x), operands, **options),
        with_gradients(lambda *x: dense_attention(attend, counts_of(entries), *x), exact),
    )


def hub_entries():
    """Row 1 and column 2 hold thousands of entries each."""
    entries = random_entries(60, 70, 15_000)
    entries.row[:9000] = 1
    entries.col[8000:13_000] = 2
    return entries


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_product_with_heads(dtype, device):
    entries = random_entries(value_shape=(3,))
    adj = entries.sparse(device)
    row, col, value = adj.coo()
    operands = value.to(dtype), randn(5, 3, 6).to(device, dtype)

    def dense(value, x):
        matrix = entries._replace(row=row.cpu(), col=col.cpu(), value=value).dense()
        return torch.einsum("ijh,jhd->ihd", matrix, x)

    assert_all_match(
        with_gradients(lambda value, x: adj.set_value(value, "coo") @ x, operands),
        with_gradients(dense, [operand.cpu().double() for operand in operands]),
    )


@pytest.mark.parametrize("reduce", ["sum", "mean", "min", "max"])
def test_each_head_is_a_product_of_its_own(reduce, device):
    adj, x = random_entries(value_shape=(2,)).sparse(device), randn(5, 2, 3).to(device)

    def product(value, x):
        return adj.set_value(value, "coo").matmul(x, reduce)

    value = adj.storage.value()
    each = [product(value[:, head], x[:, head]) for head in range(2)]
    torch.testing.assert_close(product(value, x), torch.stack(each, 1))
    check_derivatives(product, value, x)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("features", [(6,), (3, 6)], ids=str)
def test_sddmm(features, dtype, device):
    adj = random_entries().sparse(device)
    row, col = (index.cpu() for index in adj.coo()[:2])
    operands = [randn(size, *features).to(device, dtype) for size in (7, 5)]
    assert_all_match(
        with_gradients(lambda a, b: fastsparse.sddmm(adj, a, b).storage.value(), operands),
        with_gradients(
            lambda a, b: (a[row] * b[col]).sum(-1), [x.cpu().double() for x in operands]
        ),
    )


@pytest.mark.parametrize(
    ("value_shape", "dim"), [((), 0), ((), 1), ((), -1), ((3,), 0), ((3,), -2), ((3,), 2)]
)
def test_softmax(value_shape, dim, device):
    entries = random_entries(value_shape=value_shape, unique=True)
    adj = entries._replace(value=entries.value * 300).sparse(device)
    mask = (counts_of(entries) > 0).view(7, 5, *[1] * len(value_shape))
    expected = (entries.dense() * 300).where(mask, -torch.inf).softmax(dim).nan_to_num()
    assert_matches(adj.softmax(dim).to_dense(), expected)
    check_derivatives(
        lambda value: adj.set_value(value, "coo").softmax(dim).storage.value(),
        entries.value.to(device),
    )


def test_softmax_without_values_is_uniform(device):
    entries = random_entries(unique=True)
    expected = functional.normalize(counts_of(entries), 1, 1)
    assert_matches(entries.sparse(device, has_value=False).softmax(1).to_dense(), expected)


@FORMS
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("shape", [(1, 1, 1), (4, 16, 16), (5, 7, 20)], ids=str)
def test_matches_dense_attention(attend, shape, dtype, device):
    entries = random_entries(20, 15, 90)
    check_against_dense(attend, entries, operands_for(attend, entries.sizes, *shape), device, dtype)


@FORMS
@pytest.mark.parametrize("dtype", [torch.float64, torch.float16], ids=str)
@pytest.mark.parametrize("create_graph", [False, True])
def test_hubs(attend, dtype, create_graph, device):
    entries = hub_entries()
    operands = operands_for(attend, entries.sizes, 1, 8)
    check_against_dense(attend, entries, operands, device, dtype, create_graph=create_graph)


@FORMS
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32], ids=str)
def test_large_logits(attend, dtype, device):
    """The scores lie near 20,000 and differ by a few units. They are exact in float32."""
    entries = random_entries(20, 15, 90)
    q, k, v = operands_for(attend, entries.sizes)
    q, k = q.round(), k.round()
    if attend is dot_attention:
        q[..., 0], k[..., 0] = 20_000, 2
    else:
        q += 20_000
    adj = entries.sparse(device)
    actual = with_gradients(lambda *x: attend(adj, *x), [x.to(device, dtype) for x in (q, k, v)])
    expected = with_gradients(lambda *x: dense_attention(attend, counts_of(entries), *x), (q, k, v))
    assert_all_match(actual, expected)


def test_minus_infinity_masks_and_nan_spreads(device):
    adj = SparseTensor.from_dense(torch.tensor([[1, 1, 0], [1, 0, 0], [0, 1, 1]], device=device))
    scores = torch.tensor([-torch.inf, 0, torch.nan], device=device)
    v = torch.tensor([[1.0], [2.0], [3.0]], device=device)
    out = gat_attention(adj, torch.zeros_like(scores), scores, v)
    assert_matches(out, torch.tensor([[2], [0], [torch.nan]]))


def test_fused_equals_the_three_steps_with_any_scale(device):
    adj = random_entries().sparse(device)
    q, k, v = (x.to(device) for x in operands_for(dot_attention, (7, 5)))
    steps = fastsparse.sddmm(adj, -3 * q, k).softmax(1) @ v
    torch.testing.assert_close(dot_attention(adj, q, k, v, -3), steps)
    torch.testing.assert_close(dot_attention(adj, q[:, 1], k[:, 1], v[:, 1], -3), steps[:, 1])


@FORMS
def test_strided_operands_and_gradient(attend, device):
    adj = random_entries(6, 6).sparse(device)
    q, k, v = randn(6, 3, 2, 8).to(device).unbind(1)
    q, k = (q[..., 1:5], k[..., ::2]) if attend is dot_attention else (q[..., 1], k[:1, :, 0])
    operands = q, k.expand_as(q), v.transpose(0, 1).contiguous().transpose(0, 1)
    grad = torch.ones((), dtype=v.dtype, device=device).expand(v.shape)
    torch.testing.assert_close(
        with_gradients(lambda *x: attend(adj, *x), operands, grad),
        with_gradients(lambda *x: attend(adj, *x), [x.contiguous() for x in operands], grad),
    )


@FORMS
@pytest.mark.parametrize("shape", [(0, 0, 2, 4), (3, 0, 2, 4), (0, 3, 2, 4), (3, 3, 0, 4)], ids=str)
def test_empty_inputs_give_zeros(attend, shape, device):
    none = torch.zeros(0, dtype=torch.int64, device=device)
    adj = SparseTensor(row=none, col=none, sparse_sizes=shape[:2])
    operands = [x.to(device) for x in operands_for(attend, shape[:2], *shape[2:])]
    results = with_gradients(lambda *x: attend(adj, *x, dropout=0.5), operands)
    assert results[0].shape == (shape[0], *shape[2:])
    assert not any(result.any() for result in results)


def seeded(attend, adj, dropout):
    def function(*operands):
        torch.manual_seed(1)
        return attend(adj, *operands, dropout=dropout)

    return function


@FORMS
def test_dropout_drops_weights_and_the_gradient_drops_the_same(attend, device):
    entries = random_entries(40, 30, 700, unique=True)
    counts, function = counts_of(entries), seeded(attend, entries.sparse(device), 0.25)
    operands = operands_for(attend, entries.sizes)
    q, k, v = (x.to(device) for x in operands)
    one_hot = torch.eye(30).to(v)[:, None].expand(30, 3, 30)
    is_kept = function(q, k, one_hot).transpose(1, 2).cpu() != 0
    assert is_kept.sum() / (700 * 3) == pytest.approx(0.75, abs=0.04)
    assert not torch.equal(is_kept[..., 0], is_kept[..., 1])
    factors = is_kept.double() / 0.75
    expected = with_gradients(lambda *x: dense_attention(attend, counts, *x, factors), operands)
    for create_graph in (False, True):
        assert_all_match(with_gradients(function, (q, k, v), create_graph=create_graph), expected)


def masked(attend, adj, mask, dropout=0.25):
    rowptr, col, _ = adj.csr()
    options = (True, 0.2) if attend is gat_attention else (False, 0.5)
    return lambda *x: attention(rowptr, col, *x, *options, dropout, mask, None)[0]


@FORMS
def test_the_operator_takes_a_mask_in_place_of_a_seed(attend, device):
    entries = random_entries(7, 5, 20, unique=True)
    adj, operands = entries.sparse(device), operands_for(attend, entries.sizes)
    mask = (torch.rand(3, 20) < 0.6).t()
    factors = torch.zeros(7, 5, 3, dtype=torch.float64)
    factors[tuple(index.cpu() for index in adj.coo()[:2])] = mask.double() / 0.75
    counts, function = counts_of(entries), masked(attend, adj, mask.to(device))
    expected = with_gradients(lambda *x: dense_attention(attend, counts, *x, factors), operands)
    operands = [x.to(device) for x in operands]
    assert_all_match(with_gradients(function, operands), expected)
    check_derivatives(function, *operands)


@pytest.mark.parametrize("shape", [(), (20,), (19, 3), (3, 20)])
def test_a_mask_of_another_shape_is_refused(shape, device):
    adj, mask = random_entries(7, 5, 20).sparse(device), torch.ones(shape, device=device).bool()
    operands = [x.to(device) for x in operands_for(dot_attention, (7, 5))]
    with pytest.raises(ValueError, match="the mask has shape"):
        masked(dot_attention, adj, mask)(*operands)


def test_dropout_draws_anew_on_each_call(device):
    adj = random_entries().sparse(device)
    operands = [x.to(device) for x in operands_for(dot_attention, (7, 5))]
    assert not torch.equal(*(dot_attention(adj, *operands, dropout=0.5) for _ in range(2)))
    assert not dot_attention(adj, *operands, dropout=1).any()


@FORMS
@pytest.mark.parametrize("dropout", [0.0, 0.4])
def test_derivatives(attend, dropout, device):
    operands = [x.to(device) for x in operands_for(attend, (7, 5), 2, 3)]
    check_derivatives(seeded(attend, random_entries().sparse(device), dropout), *operands)


@FORMS
def test_func_transforms(attend):
    entries = random_entries()
    adj, counts = entries.sparse(), counts_of(entries)
    q, k, v = operands_for(attend, entries.sizes, 1, 2)
    batch = torch.stack([k, -k])
    for transform in (torch.func.grad, torch.func.hessian):
        ours = transform(lambda k: attend(adj, q, k, v).square().sum())
        dense = transform(lambda k: dense_attention(attend, counts, q, k, v).square().sum())
        torch.testing.assert_close(torch.vmap(ours)(batch), torch.vmap(dense)(batch))


@FORMS
@pytest.mark.usefixtures("restore_threads")
def test_results_do_not_depend_on_the_thread_count(attend):
    entries = hub_entries()
    function = seeded(attend, entries.sparse(), 0.1)
    operands = [x.float() for x in operands_for(attend, entries.sizes, 4, 16)]
    results = []
    for count in (1, 2, 5):
        torch.set_num_threads(count)
        results.append(with_gradients(function, operands))
    torch.testing.assert_close(results[1:], results[:1] * 2, rtol=0, atol=0)


@FORMS
def test_nothing_grows_with_the_entries(attend):
    adj = random_entries(50, 50, 100_000).sparse().fill_cache_()
    operands = operands_for(attend, (50, 50), 2, 8)
    with torch.profiler.profile(profile_memory=True, acc_events=True) as profile:
        with_gradients(seeded(attend, adj, 0.5), operands)
    assert 0 < max(event.self_cpu_memory_usage for event in profile.events()) < adj.nnz()


def test_scores_may_be_wider_than_v(device):
    entries = random_entries()
    q, k, v = (x.float() for x in operands_for(gat_attention, entries.sizes))
    q, v = q + 1e5, v.half()
    out = gat_attention(entries.sparse(device), q.to(device), k.to(device), v.to(device))
    expected = dense_attention(
        gat_attention, counts_of(entries), q.double(), k.double(), v.double()
    )
    assert out.dtype == torch.float16
    assert_matches(out, expected, rtol=0, atol=2e-2)


@pytest.mark.parametrize("additive", [False, True])
def test_opcheck(additive, device):
    rowptr, col, _ = random_entries().sparse(device).csr()
    operands = operands_for(gat_attention if additive else dot_attention, (7, 5), 2, 3, 4)
    operands = [x.to(device).requires_grad_() for x in operands]
    arguments = rowptr, col, *operands, additive, 0.3, 0.5, torch.tensor([5], device=device)
    results = torch.library.opcheck(torch.ops.fastsparse.attention.default, arguments)
    assert set(results.values()) == {"SUCCESS"}


def layers(adj: SparseTensor, x: Tensor) -> Tensor:
    x = fastsparse.dot_attention(adj, x, x.sin(), x, dropout=0.25)
    x = fastsparse.gat_attention(adj, x.sum(2), x[:, :, 0], x, 0.1)
    return fastsparse.sddmm(adj, x, x.cos()).softmax(1).matmul(x)


def fullgraph(function):
    torch.compiler.reset()
    return torch.compile(function, backend="aot_eager", fullgraph=True, dynamic=True)


@pytest.mark.parametrize("transform", [script, fullgraph])
def test_script_and_compile(transform, device):
    adj, x = random_entries(6, 6).sparse(device), randn(6, 2, 3).to(device)
    results = []
    for function in (transform(layers), layers):
        torch.manual_seed(1)
        results.append(with_gradients(lambda x, function=function: function(adj, x), [x]))
    torch.testing.assert_close(*results)


def by_gat_attention(conv, adj, x):
    v = conv.lin(x).unflatten(1, (3, 4))
    scores = (v * conv.att_dst).sum(2), (v * conv.att_src).sum(2)
    return gat_attention(adj.set_diag(), *scores, v).flatten(1) + conv.bias


def by_dot_attention(conv, adj, x):
    q, k, v = (
        lin(x).unflatten(1, (3, 4)) for lin in (conv.lin_query, conv.lin_key, conv.lin_value)
    )
    return dot_attention(adj, q, k, v).flatten(1) + conv.lin_skip(x)


@pytest.mark.parametrize(
    ("name", "layer"), [("GATConv", by_gat_attention), ("TransformerConv", by_dot_attention)]
)
def test_matches_pyg_with_the_same_weights(name, layer, device):
    conv = getattr(pytest.importorskip("torch_geometric.nn"), name)(5, 4, heads=3)
    conv = conv.to(device, torch.float64)
    entries = random_entries(30, 30, 6000)
    entries.row[:5000] = 1
    x = randn(30, 5).to(device).requires_grad_()
    edge_index = torch.stack([entries.col, entries.row]).to(device)  # source, then target
    outputs = layer(conv, entries.sparse(device), x), conv(x, edge_index)
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(
        *(torch.autograd.grad(out.sin().sum(), [x, *conv.parameters()]) for out in outputs)
    )


def test_mistakes_are_named(device):
    adj = random_entries().sparse(device)
    q, k, v = (x.to(device) for x in operands_for(dot_attention, (7, 5)))
    for call, message in [
        (
            lambda: dot_attention(adj, k, k, v),
            r"q has shape \[5, 3, 4\], but the matrix has 7 rows",
        ),
        (lambda: dot_attention(adj, q, k[..., :2], v), r"k has shape \(5, 3, 2\).*\(5, 3, 4\)"),
        (lambda: dot_attention(adj, q.float(), k, v), "q has dtype Float, but v calls for Double"),
        (lambda: dot_attention(adj, q.int(), k.int(), v.int()), "v has dtype Int"),
        (lambda: dot_attention(adj, q, k, v, dropout=1.5), r"dropout is 1.5.*\[0, 1\]"),
        (lambda: dot_attention(adj, q, k, v, dropout=-1), r"dropout is -1.*\[0, 1\]"),
        (lambda: gat_attention(adj, q, k, v), r"score_row has shape \[7, 3, 4\]"),
        (lambda: gat_attention(adj, q[:, :1, 0], k[..., 0], v), r"score_row has shape \(7, 1\)"),
        (lambda: fastsparse.sddmm(adj, q, q), "the matrix has 5 columns"),
        (lambda: adj.softmax(2), "dim is 2, but the matrix has 2 dimensions"),
        (lambda: adj.type(torch.int32).softmax(1), "softmax needs floating values"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@FORMS
def test_an_index_edited_in_place_is_reported(attend, device):
    adj = random_entries().sparse(device)
    adj.storage.col()[3] = 5
    with raises_fault(IndexError, r"attention: col\[3\] is 5, outside the valid range \[0, 4\]"):
        attend(adj, *(x.to(device) for x in operands_for(attend, (7, 5))))


@pytest.mark.slow
def test_the_example_learns():
    train = runpy.run_path(Path(__file__).parents[3] / "examples/gat.py")["train"]
    assert train(datasets.generate(2_000, num_classes=4), epochs=150) > 0.6  # chance is 0.25
