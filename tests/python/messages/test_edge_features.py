"""`aggregate`, and attention with terms of the edges, against messages formed one by one."""

import itertools

import pytest
import torch
from support import FLOATS, assert_matches, check_derivatives, raises_fault, script
from torch import Tensor
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode

from fastsparse import (
    SortedEdges,
    SparseTensor,
    aggregate,
    dot_attention,
    gat_attention,
    gatv2_attention,
)
from fastsparse._ops.message_program import WIDEST

SOURCES, TARGETS, EDGES, HEADS = 5, 7, 24, 2
TOLERANCES = {torch.float64: 1e-11, torch.float32: 2e-5, torch.float16: 6e-3, torch.bfloat16: 5e-2}
MESSAGES = list(itertools.product(["add", "mul"], [False, True], ["sum", "mean", "min", "max"]))


def randn(*shape):
    return torch.randn(shape, dtype=torch.float64)


def random_edge_index(num_edges=EDGES):
    """Target 0 has no edges."""
    return torch.stack(
        [torch.randint(SOURCES, (num_edges,)), torch.randint(1, TARGETS, (num_edges,))]
    )


def sorted_edges(edge_index, device="cpu"):
    return SortedEdges(edge_index.to(device), (SOURCES, TARGETS))


def by_target(target, per_edge, reduce):
    """Applies `reduce` to each target's rows, of which there may be none."""
    groups = [per_edge[target == node] for node in range(TARGETS)]
    return torch.stack([reduce(group) if len(group) else group.sum(0) for group in groups])


def serial_aggregate(edge_index, x, edge_attr, combine, relu, reduce, edge_weight=None):
    messages = getattr(torch, combine)(x[edge_index[0]], edge_attr)
    messages = messages.relu() if relu else messages
    messages = messages if edge_weight is None else messages * edge_weight[:, None]
    function = getattr(torch, {"min": "amin", "max": "amax"}.get(reduce, reduce))
    return by_target(edge_index[1], messages, lambda group: function(group, 0))


def assert_same_with_gradients(ours, reference, operands, device, dtype):
    def run(function, operands):
        operands = [operand.detach().requires_grad_() for operand in operands]
        results = function(*operands)
        results = results if isinstance(results, tuple) else (results,)
        grads = [(torch.arange(r.numel()) % 5 - 2).view(r.shape).to(r) for r in results]
        return *results, *torch.autograd.grad(results, operands, grads)

    operands = [operand.to(device, dtype) for operand in operands]
    exact = [operand.cpu().double() for operand in operands]
    for actual, expected in zip(run(ours, operands), run(reference, exact), strict=True):
        scale = max([1, *expected.abs().flatten().tolist()])
        assert_matches(actual, expected, rtol=0, atol=TOLERANCES[dtype] * scale)


@pytest.mark.parametrize("options", MESSAGES, ids=str)
@pytest.mark.parametrize(("num_edges", "width"), [(EDGES, 1), (EDGES, 70), (0, 3), (EDGES, 0)])
def test_aggregate(options, num_edges, width, device):
    edge_index = random_edge_index(num_edges)
    edges = sorted_edges(edge_index.int(), device)
    assert_same_with_gradients(
        lambda x, e: aggregate(edges, x.t(), e, *options),
        lambda x, e: serial_aggregate(edge_index, x.t(), e, *options),
        [randn(width, SOURCES), randn(num_edges, width)],
        device,
        torch.float64,
    )


def test_a_maximum_of_more_features_than_a_program_takes(device):
    edge_index = random_edge_index(9)
    edges = sorted_edges(edge_index, device)
    assert_same_with_gradients(
        lambda x, e: aggregate(edges, x, e, reduce="max"),
        lambda x, e: serial_aggregate(edge_index, x, e, "add", False, "max"),
        [randn(SOURCES, WIDEST + 1), randn(9, WIDEST + 1)],
        device,
        torch.float64,
    )


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(
    ("largest", "expected"),
    [(True, [1, 18011, 4, 7, 9, 4511, 9011]), (False, [0, 18011, 4, 7, 9, 9010, 9011])],
)
def test_the_first_of_equals_wins_and_numbers_beat_nan(largest, expected, dtype, device):
    nan, inf = torch.nan, torch.inf
    long_rows = torch.full((18000,), nan)
    long_rows[[4500, 8500, 8999]] = torch.tensor([1.0, 1.0, 0.0])
    short_rows = torch.tensor([1, 2, 2, 1, nan, nan, nan, -inf, nan, -0.0, 0.0])
    edge = torch.cat([short_rows, long_rows]).to(device, dtype).view(-1, 1, 1)
    rowptr = torch.tensor([0, 4, 4, 6, 9, 11, 9011, 18011], device=device)
    col, x = rowptr.new_zeros(18011), edge.new_zeros(1, 1, 1)
    argmax = torch.ops.fastsparse._message_argmax(rowptr, col, None, x, edge, False, largest)
    assert argmax.flatten().tolist() == expected


def test_an_argmax_beyond_the_whole_numbers_of_float32():
    count = 2**24 + 2
    edge = torch.zeros(count, 1, 1, dtype=torch.bfloat16)
    edge[-1] = 1
    rowptr = torch.tensor([0, count], dtype=torch.int32)
    arguments = rowptr, rowptr.new_zeros(count), None, edge[:1], edge, False, True
    assert torch.ops.fastsparse._message_argmax(*arguments).tolist() == [[count - 1]]


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("combine", ["add", "mul"])
def test_weighted_means_of_hubs(dtype, combine, device):
    edge_index = random_edge_index(20_000)
    edges = sorted_edges(edge_index, device)
    assert_same_with_gradients(
        lambda x, e, w: aggregate(edges, x, e, combine, True, "mean", w),
        lambda x, e, w: serial_aggregate(edge_index, x, e, combine, True, "mean", w),
        [randn(SOURCES, 3) + 50, randn(20_000, 3), randn(20_000).abs()],
        device,
        dtype,
    )


def test_the_values_of_a_matrix_weigh_its_messages():
    source, target = random_edge_index()
    adj = SparseTensor(row=target, col=source, value=randn(EDGES), sparse_sizes=(TARGETS, SOURCES))
    (target, source, value), x, e = adj.coo(), randn(SOURCES, 3), randn(EDGES, 3)
    expected = serial_aggregate((source, target), x, e, "add", True, "sum", value)
    assert_matches(aggregate(adj, x, e, relu=True), expected)


@pytest.mark.parametrize("options", [each for each in MESSAGES if each[2] != "min"], ids=str)
def test_derivatives_of_aggregate(options, device):
    edges = sorted_edges(random_edge_index(), device)
    operands = [randn(SOURCES, 2), randn(EDGES, 2)] + [randn(EDGES)] * (options[2] != "max")
    check_derivatives(
        lambda x, e, w=None: aggregate(edges, x, e, *options, w), *(t.to(device) for t in operands)
    )


def attention_operands(form, heads):
    nodes = [(TARGETS, *heads, 4), (SOURCES, *heads, 4)]
    shapes = {
        "dot": [*nodes, (EDGES, *heads, 4)],
        "gat": [(TARGETS, *heads), (SOURCES, *heads)],
        "gatv2": [*nodes, (EDGES, *heads, 4), (*heads, 4)],
    }[form]
    return [randn(*s) for s in [(SOURCES, *heads, 3), (EDGES, *heads), (EDGES, *heads, 3), *shapes]]


def attend(form, edges, v, bias, edge_value, q, k, e=None, att=None, **options):
    options = {"bias": bias, "edge_value": edge_value, "return_weights": True} | options
    if form == "gat":
        return gat_attention(edges, q, k, v, **options)
    if form == "dot":
        return dot_attention(edges, q, k, v, edge_key=e, **options)
    return gatv2_attention(edges, q, k, att, v, edge_attr=e, **options)


def serial_attend(form, edge_index, v, bias, edge_value, q, k, e=None, att=None):
    source, target = edge_index
    if form == "gat":
        scores = functional.leaky_relu(q[target] + k[source] + bias, 0.2)
    elif form == "dot":
        scores = (q[target] * (k[source] + e)).sum(-1) / 2 + bias
    else:
        scores = (att * functional.leaky_relu(q[target] + k[source] + e, 0.2)).sum(-1) + bias
    weights = (scores - by_target(target, scores, lambda group: group.logsumexp(0))[target]).exp()
    messages = weights[..., None] * (v[source] + edge_value)
    return by_target(target, messages, lambda group: group.sum(0)), weights


FORMS = pytest.mark.parametrize("form", ["dot", "gat", "gatv2"])


@FORMS
@pytest.mark.parametrize("heads", [(), (HEADS,)], ids=str)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_attention(form, heads, dtype, device):
    edge_index = random_edge_index()
    edges = sorted_edges(edge_index, device)
    assert_same_with_gradients(
        lambda *operands: attend(form, edges, *operands),
        lambda *operands: serial_attend(form, edge_index, *operands),
        attention_operands(form, heads),
        device,
        dtype,
    )


@FORMS
def test_derivatives_of_attention(form, device):
    edges = sorted_edges(random_edge_index(), device)
    operands = [operand.to(device) for operand in attention_operands(form, (HEADS,))]
    check_derivatives(lambda *operands: attend(form, edges, *operands), *operands)


@FORMS
def test_func_transforms(form):
    edge_index = random_edge_index()
    edges, (*others, last) = sorted_edges(edge_index), attention_operands(form, (HEADS,))

    def curvature(function, graph):
        return torch.func.hessian(lambda x: function(form, graph, *others, x)[0].sin().sum())(last)

    assert_matches(curvature(attend, edges), curvature(serial_attend, edge_index))


@FORMS
def test_a_bias_of_minus_infinity_masks(form, device):
    edge_index = random_edge_index()
    operands = [t.to(device).requires_grad_() for t in attention_operands(form, (HEADS,))]
    is_masked = ((edge_index[1] == 1) | (torch.arange(EDGES) % 5 == 0)).to(device)
    bias = operands[1].masked_fill(is_masked[:, None], -torch.inf)
    out, weights = attend(form, sorted_edges(edge_index, device), operands[0], bias, *operands[2:])
    assert not weights[is_masked].any()
    assert not out[1].any()
    assert all(grad.isfinite().all() for grad in torch.autograd.grad(out.sum(), operands))


@pytest.mark.parametrize(("heads", "width"), [(1, WIDEST + 1), (3, WIDEST // 2), (0, 4), (2, 0)])
def test_heads_of_any_number_and_width(heads, width, device):
    edge_index = random_edge_index(6)
    edges = sorted_edges(edge_index, device)
    q, k, e = (randn(length, heads, width) for length in (TARGETS, SOURCES, 6))
    assert_same_with_gradients(
        lambda *operands: attend("gatv2", edges, *operands),
        lambda *operands: serial_attend("gatv2", edge_index, *operands),
        [k, randn(6, heads), e, q, k, e, randn(heads, width) / 100],
        device,
        torch.float64,
    )


@pytest.mark.parametrize("dim", [0, 1, 2])
def test_operands_that_are_expanded(dim, device):
    edge_index = random_edge_index()
    edges = sorted_edges(edge_index, device)

    def expanded(operands):
        return [x.narrow(dim, 0, 1).expand_as(x) if x.dim() == 3 else x for x in operands]

    assert_same_with_gradients(
        lambda *operands: attend("gatv2", edges, *expanded(operands)),
        lambda *operands: serial_attend("gatv2", edge_index, *expanded(operands)),
        attention_operands("gatv2", (HEADS,)),
        device,
        torch.float64,
    )


def test_asking_for_the_weights_changes_no_result(device):
    edges = sorted_edges(random_edge_index(), device)
    v, _, _, q, k, _ = (t.to(device) for t in attention_operands("dot", (HEADS,)))
    torch.manual_seed(1)
    expected = dot_attention(edges, q, k, v, dropout=0.5)
    torch.manual_seed(1)
    out, weights = dot_attention(edges, q, k, v, dropout=0.5, return_weights=True)
    torch.testing.assert_close(out, expected)
    assert 0 < weights.count_nonzero() < weights.numel()


class LargestResult(TorchDispatchMode):
    numel = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        out = function(*args, **kwargs or {})
        if isinstance(out, Tensor) and not function.is_view:
            self.numel = max(self.numel, out.numel())
        return out


def test_nothing_of_edges_by_features_is_allocated():
    edges, edge_attr = sorted_edges(random_edge_index(900)), randn(900, HEADS, 8)
    x, y = randn(SOURCES, HEADS, 8).requires_grad_(), randn(TARGETS, HEADS, 8).requires_grad_()
    with LargestResult() as largest:
        results = [aggregate(edges, x.flatten(1), edge_attr.flatten(1), *m) for m in MESSAGES]
        results.append(dot_attention(edges, y, x, x, edge_key=edge_attr, edge_value=edge_attr))
        results.append(gatv2_attention(edges, y, x, x[0], x, edge_attr=edge_attr))
        sum(result.sum() for result in results).backward()
    assert largest.numel == 900 * HEADS


def model(edge_index: Tensor, x: Tensor, edge_attr: Tensor) -> Tensor:
    edges = SortedEdges(edge_index, (x.size(0), x.size(0)))
    x = aggregate(edges, x, edge_attr, "mul", True) + aggregate(edges, x, edge_attr, reduce="max")
    x = gatv2_attention(edges, x, x, x[1], x, edge_attr=edge_attr, edge_value=edge_attr)
    x = gat_attention(edges, x[:, 0], x[:, 1], x, bias=edge_attr[:, 0])
    return dot_attention(edges, x, x, x, edge_key=edge_attr)


def compiled(function):
    torch.compiler.reset()
    return torch.compile(function, backend="aot_eager", fullgraph=True)


@pytest.mark.parametrize("transform", [script, compiled])
def test_script_and_compile(transform):
    edge_index, function = random_edge_index(), transform(model)
    assert_same_with_gradients(
        lambda *operands: function(edge_index, *operands),
        lambda *operands: model(edge_index, *operands),
        [randn(TARGETS, 3), randn(EDGES, 3)],
        "cpu",
        torch.float64,
    )


def test_mistakes_are_named(device):
    edge_index = random_edge_index().to(device)
    edges = sorted_edges(edge_index, device)
    x, y, e = (randn(size, 3).to(device) for size in (SOURCES, TARGETS, EDGES))
    mistakes = {
        "edge_attr has shape .* 24 entries": lambda: aggregate(edges, x, e[1:]),
        r"edge_attr has shape .* must be \[3\]": lambda: aggregate(edges, x, e[:, 1:]),
        "x has shape .* 5 columns": lambda: aggregate(edges, y, e),
        "combine is 'sub'": lambda: aggregate(edges, x, e, "sub"),
        "reduce is 'std'": lambda: aggregate(edges, x, e, reduce="std"),
        "floating dtype": lambda: aggregate(edges, x.long(), e.long()),
        "neither edge_weight": lambda: aggregate(edges, x, e, reduce="max", edge_weight=e[:, 0]),
        "bias has shape": lambda: dot_attention(edges, y, x, x, bias=e),
        "att has shape": lambda: gatv2_attention(edges, y, x, x, x),
        "dropout is 2": lambda: gatv2_attention(edges, y, x, x[0], x, dropout=2),
    }
    for message, mistake in mistakes.items():
        with pytest.raises(ValueError, match=message):
            mistake()
    with pytest.raises(TypeError, match="adj must be a SparseTensor or SortedEdges, not Tensor"):
        aggregate(edge_index, x, e)
    with pytest.raises(IndexError, match=r"is 4, outside the valid range \[0, 2\]"):
        SortedEdges(edge_index, (3, TARGETS))


@pytest.mark.parametrize("reduce", ["sum", "max"])
def test_a_bad_column_is_named_in_any_message(reduce):
    adj = SparseTensor.eye(3, has_value=False)
    adj.storage.col()[1] = 3
    with pytest.raises(IndexError, match=r"col\[1\] is 3, outside the valid range \[0, 2\]"):
        aggregate(adj, torch.ones(3, 2), torch.ones(3, 2), relu=True, reduce=reduce)


@pytest.mark.parametrize("reduce", ["sum", "max"])
def test_an_index_edited_in_place_is_reported(reduce, device):
    adj = SparseTensor.eye(3, has_value=False, device=device)
    adj.storage.col()[1] = 3
    x = torch.ones(3, 2, device=device)
    with raises_fault(IndexError, r"col\[1\] is 3"):
        aggregate(adj, x, x, reduce=reduce)


@pytest.mark.parametrize("name", ["score_row", "score_col", "bias", "edge_value", "att", "weight"])
def test_a_complex_operand_is_refused_rather_than_cast(name):
    edges, v = SortedEdges(torch.tensor([[0, 1], [1, 0]]), (2, 2)), randn(2, 3)
    operands = {"score_row": randn(2), "score_col": randn(2), "bias": randn(2), "edge_value": v}
    calls = {
        "att": lambda: gatv2_attention(edges, v, v, randn(3) * 1j, v),
        "weight": lambda: aggregate(edges, v, v, edge_weight=randn(2) * 1j),
        "other": lambda: gat_attention(edges, v=v, **operands | {name: operands[name] * 1j}),
    }
    with pytest.raises(ValueError, match=f"{name}.* complex"):
        calls.get(name, calls["other"])()


@pytest.mark.parametrize("combine", ["add", "mul"])
@pytest.mark.parametrize("reduce", ["sum", "mean", "max"])
@pytest.mark.parametrize("special", [-torch.inf, torch.inf])
def test_relu_of_an_infinite_message(combine, reduce, special, device):
    edges = SortedEdges(torch.tensor([[0, 1], [0, 0]], device=device), (2, 1))
    x = torch.full((2, 19), 2.0, device=device, requires_grad=True)
    edge_attr = torch.tensor([[special], [3.0]], device=device).repeat(1, 19)
    messages = (x + edge_attr if combine == "add" else x * edge_attr).relu()
    expected = getattr(messages, reduce.replace("max", "amax"))(0, keepdim=True)
    torch.testing.assert_close(aggregate(edges, x, edge_attr, combine, True, reduce), expected)


def test_a_closed_relu_stops_an_infinite_gradient(device):
    edges = SortedEdges(torch.tensor([[0, 1], [0, 0]], device=device), (2, 1))
    x = torch.tensor([[-1.0], [1.0]], device=device, requires_grad=True)
    out = aggregate(edges, x, torch.zeros_like(x), relu=True)
    out.backward(torch.full_like(out, torch.inf))
    assert x.grad.tolist() == [[0], [torch.inf]]
